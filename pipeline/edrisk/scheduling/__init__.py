"""Runs the nights, the trainings and the monitoring under Airflow.

It receives edrisk.toml and the order of the stages, and hands on three DAGs from `dags.create_dags`. Only JSON passes
between a task and the process that does its work: settings of the run, paths, counts and safe messages.

dags, tasks, outline, launcher and alerts run in Airflow's interpreter, and need only Airflow, pydantic and the standard
library. fork_server, worker and actions run in edrisk's interpreter, and never import Airflow.
"""
