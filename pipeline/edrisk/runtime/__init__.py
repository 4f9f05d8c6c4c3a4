"""How a run uses its machine: the clock, DuckDB connections, threads and memory.

It receives the settings, and hands on as-of times in UTC and DuckDB connections that keep to `[resources]`. Libraries
read their limits when they are imported, so a program calls `process.tune_process` and `limits.apply` first. Importing
this package changes no setting of the process.
"""
