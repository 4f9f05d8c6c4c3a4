"""Builds snapshots: what was known of a visit at a moment.

It receives a DuckDB connection with a site's clean tables, and hands on `Snapshots`: three frames in long form, with
the schemas `SnapshotRows`, `SnapshotValues` and `SnapshotTerms`. A caller fills the table `moments`, with a training's
landmarks or a night's visits, and the same SQL then builds both. Nothing known after a snapshot's moment is in it,
except in `has_event`, `event_at` and `departed_at`, which are never features.
"""
