"""Scores one site's visits with a trained model.

`night.score_night` receives the site's cleaned DuckDB connection, its `Snapshots`, a `PortableModel`, that model's
`Adaptation` to the site, and the `SafetyRules`. It hands on a `ScoredNight`: risks with their bands and reasons, notes,
every model's scores, and contributions. Every visit on the roster gets a row, with or without a risk. Nothing is fitted
and no file is written.

`reasons` picks among what `norms` calls abnormal, `descriptions` names every input, and both use `wording`.
"""
