"""Receives a night's snapshots and a stored model; hands on risks, bands and reasons. Nothing is fitted here."""
