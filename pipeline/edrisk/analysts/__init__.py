"""The SQL views through which analysts read the results.

It receives a `Workspace`, and hands on DuckDB views of its risks, runs and outcomes, or a query's Polars frame. The
views have the schemas in schemas/views.py and read the files at each query. No query changes the workspace.
"""
