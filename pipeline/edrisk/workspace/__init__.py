"""Where everything of a hospital is stored: its settings, runs in progress, records, model versions and risks.

It receives a folder's path and what the stages make, and hands on `Workspace`, `Run`, `Record` and the artifacts that
stages exchange. A run's plan is fixed when it begins. Records, versions and risk tables appear whole or not at all, and
whatever release 0.1.0 stored still opens.
"""
