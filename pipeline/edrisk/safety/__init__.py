"""The rules that stand above every model.

Receives a site's staged rows, read by the workspace's present rules and not by a model's. Hands on notes: for each
visit, its red flags and the reasons why its risk may be too low. No note changes a risk; `bands` applies them.
"""
