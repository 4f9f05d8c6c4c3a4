"""Measures how far a model can be trusted.

It receives held-out `Snapshots` with their risks, and a site's staged database for replaying the nights. It hands on
`Estimate`s, the aggregates of the model's report, `BandCuts`, a `Comparison` with the model in service, and faults and
warnings as sentences. Intervals resample whole patients. The aggregates name no patient, but their counts are exact, so
whatever shows them must hide the small ones.
"""
