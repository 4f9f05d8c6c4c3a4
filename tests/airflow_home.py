"""An Airflow installation of a test's own, and what its database says about runs."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from tests.servers import engine_for

BIN = Path(sys.executable).parent


def environment(home, **settings):
    """Nothing of the developer's own Airflow or workspace is inherited."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "EDRISK"))}
    ours = {
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "AIRFLOW_HOME": home,
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{home}/airflow.db",
    }
    return inherited | {name: str(value) for name, value in (ours | settings).items()}


@dataclass
class Airflow:
    env: dict[str, str]

    def __call__(self, *arguments, code=0):
        result = subprocess.run(
            [BIN / "airflow", *arguments], env=self.env, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        assert result.returncode == code, result.stdout[-6000:]
        return result.stdout

    def query(self, sql, **parameters):
        with engine_for(self.env["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"]).connect() as connection:
            return connection.execute(sa.text(sql), parameters).all()

    def last_run(self, dag):
        runs = self.query("SELECT * FROM dag_run WHERE dag_id = :dag ORDER BY id", dag=dag)
        return runs[-1] if runs else None

    def tasks(self, dag):
        """The last run's, by name and the position of their site; -1 for a task of no site."""
        run = self.last_run(dag)
        rows = self.query(
            "SELECT * FROM task_instance WHERE dag_id = :dag AND run_id = :run ORDER BY try_number",
            dag=dag,
            run=run and run.run_id,
        )
        return {(row.task_id.removeprefix("sites."), row.region_index): row for row in rows}

    def events(self, asset):
        rows = self.query(
            "SELECT e.extra FROM asset_event e JOIN asset a ON a.id = e.asset_id WHERE a.name = :name ORDER BY e.id",
            name=asset,
        )
        return [_decoded(extra) for (extra,) in rows]

    def xcoms(self):
        return [_decoded(value) for (value,) in self.query("SELECT CAST(value AS TEXT) FROM xcom_v2")]


def _decoded(value):
    return json.loads(value) if isinstance(value, str) else value
