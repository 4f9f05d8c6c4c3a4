"""Receives a site's clean tables; hands on snapshots: what was known of each visit at a moment, in long form."""
