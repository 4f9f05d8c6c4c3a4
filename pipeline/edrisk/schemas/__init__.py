"""Declares, once each, the shapes that other packages hand on.

`source` lists the columns that a site supplies, and `tables` the tables of a run's database. `frames` has the frames
between stages and the published ones, `views` what analysts query, `profile` a site's stored profile, and `stage_order`
the stages of each kind of run. Nothing here reads a source or a workspace. The docstrings and field descriptions of the
views are the data dictionary, so analysts read them. `source` and `stage_order` import no data library, so that Airflow
can read them.
"""
