"""Receives a site's source and a scope; hands on its raw rows in a DuckDB file. Knows nothing of models."""
