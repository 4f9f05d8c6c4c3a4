"""A workspace whose runs are written by hand, and what its destinations hold."""

import polars as pl
import sqlalchemy as sa

from edrisk.analysts.query import query
from edrisk.delivery import outbox
from edrisk.delivery.tables import KEYS
from edrisk.runner.deliver import deliver_and_report
from edrisk.schemas.alerts import Patients
from edrisk.schemas.frames import polars_schema
from edrisk.workspace import alerts
from tests.servers import engine_for
from tests.stored_runs import store_night


def add_destination(workspace, name, location, settings="retries = 0"):
    secret = 'secret_env = "HOOK_SECRET"' if location.startswith("http") else ""
    with workspace.config.open("a") as config:
        config.write(f'\n[deliver.{name}]\nlocation = "{location}"\n{secret}\n{settings}\n')


def edit_settings(workspace, old, new):
    workspace.config.write_text(workspace.config.read_text().replace(old, new, 1))


def run(workspace, as_of, visits=None, *, site="north", patients=None, **options):
    """A run with everything that the runner does for alerts and webhooks. A risk of 0.1 or more is `high`."""
    outbox.enrol(workspace, workspace.settings())
    run_id = store_night(workspace, as_of, visits, site=site, renamed=False, **options)
    if options.get("status", "done") == "done":
        table = pl.read_parquet(workspace.runs / run_id / "risk_scores.parquet")
        known = table.select(
            "visit_id", arrived_at=as_of, age=54.3, complaint=pl.lit("胸痛 'x' 100%"), **patients or {}
        )
        known = pl.concat([polars_schema(Patients).to_frame(), known], how="diagonal")
        with alerts.publishing(workspace, site, as_of, run_id, known):
            target = workspace.risk_file(site, as_of, "UTC")
            target.parent.mkdir(parents=True, exist_ok=True)
            table.write_parquet(target.with_suffix(".draft"), metadata={"run_id": run_id})
            target.with_suffix(".draft").replace(target)
        (workspace.runs / run_id / "published.json").write_text('{"format_version": 2}')
    outbox.note_end(workspace, run_id)
    return run_id


def deliver(workspace, **options):
    """The reasons of the destinations that are behind."""
    return {name: s.reason for name, s in deliver_and_report(workspace, **options).items() if s.behind_since}


def rows(url, statement):
    with engine_for(url).connect() as connection:
        return [tuple(row) for row in connection.execute(sa.text(statement))]


def stored(url, view, schema, prefix=""):
    """A table as a plain client reads it, in the view's types."""
    with engine_for(url).connect() as connection:
        found = connection.execute(sa.text(f"SELECT * FROM {prefix}edrisk_{view}"))
        names, cells = list(found.keys()), [tuple(row) for row in found]
    assert sorted(names) == sorted(schema)
    frame = pl.DataFrame(cells, names, orient="row", infer_schema_length=None).select(schema.names())
    for name, kind in schema.items():
        if kind == pl.Datetime and frame.schema[name] == pl.String:
            frame = frame.with_columns(pl.col(name).str.to_datetime("%Y-%m-%d %H:%M:%S%.f%:z"))
        elif kind == pl.Date and frame.schema[name] == pl.String:
            frame = frame.with_columns(pl.col(name).str.to_date())
    return frame.cast(schema)


def assert_equals_the_views(workspace, *urls, prefix=""):
    for view, key in KEYS.items():
        expected = query(workspace, f"FROM {view}").with_columns(pl.col("^age_hours$") * None).sort(key)
        for url in urls:
            assert stored(url, view, expected.schema, prefix).sort(key).rows() == expected.rows(), view


def front_page(workspace):
    return " ".join((workspace.reports / "index.html").read_text().split())
