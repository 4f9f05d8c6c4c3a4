"""Splits labelled snapshots by time, fits the candidates, and chooses among them.

It receives `Snapshots` and the `Training` settings, and hands on a calibrated `Scorer` with each candidate's validation
figures. No patient is in two periods, and until `refit` the features and models learn from the training period alone.
A history with too few events for that is kept whole, and gives a provisional scorer.
It writes no files, and the same snapshots and seed give the same scorer.
"""
