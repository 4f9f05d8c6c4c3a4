"""Prepares the demo stack: Airflow's login, a synthetic warehouse of three sites, and a workspace that reads it."""

import json
import os
from datetime import timedelta
from pathlib import Path

from adbc_driver_postgresql import dbapi

from edrisk import clock
from edrisk.engine import literal
from edrisk.storage import atomically
from edrisk.synthetic import warehouse
from edrisk.workspace import Workspace, keep_files_private

SITES = ("north", "south", "west")
# Rows stamped after a night's as-of do not exist for it, so these feed the coming nights.
DAYS_AHEAD, DAYS_OF_HISTORY = 30, 120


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
                cursor.adbc_ingest(name, rows.to_arrow(), db_schema_name=site)
                for column in rows.columns:
                    if column.endswith(("_id", "_at")):
                        cursor.execute(f"CREATE INDEX ON {site}.{name} ({column})")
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
