"""Prepares the demo stack: Airflow's login, a synthetic warehouse of three sites, and a workspace that reads it."""

import json
import os
from datetime import timedelta
from pathlib import Path

from adbc_driver_postgresql import dbapi

from edrisk.core.storage import atomically
from edrisk.runtime import clock
from edrisk.runtime.engine import literal
from edrisk.synthetic import warehouse
from edrisk.workspace.folder import Workspace, keep_files_private

SITES = ("north", "south", "west")
# The days ahead feed the coming nights.
DAYS_AHEAD, DAYS_OF_HISTORY = 30, 120
_NOW = "(now() AT TIME ZONE 'UTC')"
# A visit exists from its arrival, and these columns from their own times.
_FILLED_LATER = {"departed_at": "departed_at", "diagnosis": "diagnosed_at", "diagnosed_at": "diagnosed_at"}


def so_far(table: str, columns: list[str]) -> str:
    """What a real warehouse would hold by now. The gates would take rows from the future for a wrong clock."""
    later = {name: f"CASE WHEN {time} <= {_NOW} THEN {name} END AS {name}" for name, time in _FILLED_LATER.items()}
    times = [name for name in columns if name.endswith("_at") and name not in later]
    selected = ", ".join(later.get(name, name) for name in columns)
    return f"SELECT {selected} FROM {table} WHERE greatest({', '.join(times)}) <= {_NOW}"


def fill_warehouse(url: str, reader_password: str, visits: int) -> None:
    """A schema per site, all in one transaction."""
    until = (clock.now() + timedelta(days=DAYS_AHEAD)).replace(tzinfo=None, microsecond=0)
    with dbapi.connect(url) as connection, connection.cursor() as cursor:
        cursor.execute(f"DROP SCHEMA IF EXISTS {', '.join(SITES)} CASCADE")
        cursor.execute("DROP ROLE IF EXISTS reader")
        cursor.execute(f"CREATE ROLE reader LOGIN PASSWORD {literal(reader_password)} IN ROLE pg_read_all_data")
        for seed, site in enumerate(SITES):
            cursor.execute(f"CREATE SCHEMA {site}")
            for name, rows in warehouse.generate(visits, seed, until=until, days=DAYS_OF_HISTORY + DAYS_AHEAD).items():
                cursor.adbc_ingest(f"all_{name}", rows.to_arrow(), db_schema_name=site)
                cursor.execute(f"CREATE VIEW {site}.{name} AS {so_far(f'{site}.all_{name}', rows.columns)}")
                for column in rows.columns:
                    if column.endswith(("_id", "_at")):
                        cursor.execute(f"CREATE INDEX ON {site}.all_{name} ({column})")
            cursor.execute(f"CREATE TABLE {site}.loads AS SELECT TIMESTAMP {literal(until)} AS loaded_through")
        connection.commit()


def main() -> None:
    keep_files_private()
    with atomically(Path(os.environ["AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE"])) as draft:
        draft.write_text(json.dumps({"admin": os.environ["ADMIN_PASSWORD"]}))
    workspace = Workspace(Path(os.environ["EDRISK_WORKSPACE"]))
    if not workspace.config.exists():
        visits = int(os.environ["VISITS_PER_SITE"])
        fill_warehouse(os.environ["WAREHOUSE_OWNER_URL"], os.environ["WAREHOUSE_READER_PASSWORD"], visits)
        workspace.copy_rules(workspace.rules)
        with atomically(workspace.config) as draft:
            draft.write_bytes(Path(__file__).with_name("edrisk.toml").read_bytes())


if __name__ == "__main__":
    main()
