"""The rules that stand above every model: red flags, and warnings that a risk may be too low.

It receives the DuckDB connection that has cleaned a site's rows, and the `RedFlags`. Entries are read by the
workspace's present rules, and not by a model's. It hands on a frame of `schemas.frames.Notes`, with a row per flag and
warning of a visit. No note changes a risk. `bands` applies the notes: a red flag makes the band at least `high`, and a
warning rules out `low`. A "look" is one visit as it was known at one time.
"""
