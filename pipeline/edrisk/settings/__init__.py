"""Reads and validates edrisk.toml.

`base.read_toml` receives a path and hands on a frozen pydantic model: `config.Settings` for the whole file, whose
tables are each a `Section`. The rule files are read in the same way. An unknown key or a wrong value raises
`EdriskError` with the file and the setting, and no setting may hold a password. Importing this package loads no
modelling library, so that Airflow and the command line start quickly.

The docstring of each section and each field is its entry in docs/reference/settings.md.
"""
