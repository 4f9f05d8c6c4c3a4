"""Receives a fitted model and held-out snapshots; hands on aggregate evidence of how far to trust it."""
