"""Copy this file into Airflow's dags folder. docs/how-to/schedule.md lists what create_dags takes."""

from edrisk.scheduling.dags import create_dags

nightly, train, monitor = create_dags()
