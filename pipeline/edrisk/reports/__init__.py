"""The HTML pages under reports/: the front page, and a page for each run, model and monitored site.

It receives a run's `Record` and gate results, a model's `Card` and evidence, and monitoring's `Findings`, and hands on
the paths of pages that need no network. A page opens with its answer in plain words, shows aggregates only, under the
rule of core/small_counts.py, and can always be written again from what the workspace stores.
"""
