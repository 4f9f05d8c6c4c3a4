"""Takes a run from its plan through its stages to its record, for the commands and for Airflow alike.

It receives a `Workspace`, an as-of and the `Stage`s to run, and hands on a `Run`, each stage's `Counts`, and failures
as `EdriskError`s that are safe to show. Runs of one kind and site exclude each other. However a run ends, its staged
rows are cleared and a night or training is recorded, by the next run if it was killed.
"""
