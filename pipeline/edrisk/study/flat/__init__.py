"""Reads a table with a row per patient or visit as a study's cohort.

`load.read_cohort` receives a path and `FileOptions`, and hands on a `Cohort` with a snapshot per row, so that every
model applies unchanged. Columns that look like ids or hindsight are left out with a warning, and a patient's rows and
their copies share one patient number. A file that could be read in two ways raises EdriskError, which names the option
that settles it. `second_file` reads a test file by what the first one showed.
"""
