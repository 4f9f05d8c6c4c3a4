"""Drafts a source's settings from the names of its tables and columns, and from its first rows.

`samples.look_at` receives a location and hands on a `Sample` of each table. `sections.draft` turns those into a
`Draft`, whose text goes into edrisk.toml. Each guess is marked. The time from which a row counts as known is never
guessed, and of the rows' values only short codes for sex and outcome are written.
"""
