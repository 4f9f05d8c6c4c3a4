"""Database servers as a `Store`, with a file for each kind.

`urls.open_database` receives a URL and hands on a connected `Server`, which streams rows as Polars frames from one
transaction and never writes. A driver's errors leave as `EdriskError`, or as `SourceUnavailable` where another try may
succeed. Each driver but SQLite's is an extra, and is imported only when a location needs it.
"""
