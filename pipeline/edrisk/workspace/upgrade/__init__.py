"""Opens what release 0.1.0 stored, in today's format and with nothing lost.

`risk_tables` receives a `Workspace`, and rewrites its published nights in place with the columns of `RiskScores`.
Readers see the old columns or the new, and never a mix, even after a kill. `rule_files` receives the path of a rule
file, and hands on today's rules with the site's own edits, leaving the stored file as it is. `suites` does the same for
an entry of a site's expectations. What is already up to date is not changed.
"""
