"""Receives snapshots in long form; hands on the matrices that models learn from."""
