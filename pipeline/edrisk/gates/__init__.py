"""The data checks that stand between the stages, and stop a run whose data would give wrong risks.

A gate receives a site's staged DuckDB tables, a stage's frames and the site's `Profile`, which is learned here in
training. It reduces them to facts (`Fact`), and `judge` holds those, and the tables' rows, against the Great
Expectations suites in expectations/. It hands on results in the run's record, warnings for single rows, and `GateStop`
if a critical check fails without a waiver. A result holds no id, no one patient's text and no small count.

Functions that take `db` count over the stretch of time that `scope.look_at` has last set on that connection.
"""
