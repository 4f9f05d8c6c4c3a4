"""Turns one site's staged rows into visits, measurements, terms and events.

`site.clean` receives a DuckDB connection with the tables of `schemas.tables.SOURCE_TABLES`, the `Rules`, the `Site`'s
settings, the as-of and the `Conventions` known so far. In one transaction it adds the tables of `CLEAN_TABLES`, and it
hands back the conventions, completed from these rows. The clean tables hold nothing from after the as-of. A faulty row
is listed in `rejects` and stops nothing; only a fault of a whole feed raises `EdriskError`.
"""
