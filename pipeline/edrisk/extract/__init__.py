"""Copies a site's source tables, from a folder or a database, into a DuckDB database.

`staging.stage_source` receives a `Source` and a `Scope`, and hands on a file with the tables of
`schemas.tables.SOURCE_TABLES`. Columns have our names, times are in UTC, and every other cell is text: values are left
for cleaning to read. A time that cannot be read is listed in `rejects`, and is never guessed. The source is only read,
the file appears whole or not at all, and no error quotes a row or a password. Nothing here knows of models.
"""
