"""Turns snapshots into what models learn from.

It receives `Snapshots` and hands on `Inputs`: the snapshots, the matrix of a fitted `Recipe` (screen, imputer,
diagnosis components and scaler) and their `FuzzyResult`. `TrendFeatures` makes the trend models' own matrix, and
`SeverityFeatures` the champion's, from the `Prior`. Whatever is fitted is an `Estimator`, which learns only in `fit`
and is stored without pickle. A snapshot's features do not depend on the snapshots beside it, unless a whole night lacks
an item. No item, category or term that fewer than ten patients have is stored.
"""
