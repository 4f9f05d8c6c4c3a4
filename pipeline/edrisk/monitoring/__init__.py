"""Follows published risks to their outcomes, measures drift, and says when retraining is due.

It receives a site's published runs (`Night`), their records, its alerts and events, and the source as it stands later.
It stores `Outcomes` tables under monitoring/, and hands on `Findings`, `Backdating` and a `Summary`. Only live runs are
judged, counts are of patients and episodes, an unknown outcome never counts as no event, and no published risk is
changed.
"""
