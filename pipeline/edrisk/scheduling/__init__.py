"""Receives edrisk.toml and stages/order.py; hands on Airflow DAGs.

dags, launcher and alerts run in Airflow's interpreter, and import only Airflow, pydantic and the standard library.
worker, actions and readiness run in edrisk's interpreter, and never import Airflow.
"""
