"""A file per kind of database. Each driver is an extra, imported only when a location needs it."""
