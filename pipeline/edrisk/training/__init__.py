"""Receives labelled snapshots; hands on a fitted scorer and the evidence for it."""
