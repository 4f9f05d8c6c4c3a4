"""Compares the papers' methods on one cohort, by cross-validation.

A workspace (`warehouse`) or a file (`flat`) gives a `Cohort`. `conduct` turns that and a `Design` into a `Study`, which
`outputs` writes as two tables and report.html. It uses training's own features and models, and fits them inside each
fold, with every patient on one side. `held_out` also judges them on a second file, or on one site at a time. It stores
no model and changes no risk.
"""
