"""The stages of a training and of a night, in files that are named for them.

A stage receives the `Run`, and the site if it runs once per site. It reads and writes what workspace/artifacts.py
declares, and returns `Counts`, which are safe to show. Stages never import each other, and each can be repeated, so
that Airflow can run and retry them in separate processes. schemas/stage_order.py declares their order.
"""
