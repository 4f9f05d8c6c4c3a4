"""Receives a file with a row per patient; hands on snapshots, so that every model applies to it unchanged."""
