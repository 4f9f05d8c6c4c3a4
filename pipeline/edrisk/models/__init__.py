"""The risk models, and their calibration.

A `RiskModel` is fitted on `Inputs` and labels of 0 and 1, and hands on log-odds and each input's contribution to them.
A `Scorer` holds one training's models with their `Calibrator`s, and hands on risks strictly between 0 and 1. The same
rows and seed give the same model, and a stored model gives the same risk from the same values. Nothing here knows of
sites, runs or versions.
"""
