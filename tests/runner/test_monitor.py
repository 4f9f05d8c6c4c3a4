import shutil
from datetime import timedelta

import polars as pl
import pytest

from edrisk.analysts.query import query
from edrisk.commands.monitor import monitor
from edrisk.core.errors import EdriskError
from edrisk.monitoring import rereading
from edrisk.monitoring.backdating import measure_backdating
from edrisk.monitoring.nights import published_nights
from edrisk.monitoring.outcomes import stored_outcomes, update_outcomes
from edrisk.runner.monitor import monitor_site
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions.card import versions
from tests.demo_site import LAST_NIGHT, run_night
from tests.stored_runs import store_night

pytestmark = pytest.mark.slow
NIGHT = LAST_NIGHT - timedelta(days=20)
HORIZON, MINUTE = timedelta(hours=72), timedelta(minutes=1)
MATURE = NIGHT + HORIZON + timedelta(hours=24)


@pytest.fixture(scope="module")
def scored(trained, tmp_path_factory):
    workspace = Workspace(shutil.copytree(trained.root, tmp_path_factory.mktemp("scored") / "workspace"))
    run_night(workspace, NIGHT)
    return workspace


@pytest.fixture
def site(scored, tmp_path):
    return Site(Workspace(shutil.copytree(scored.root, tmp_path / "workspace")))


class Site:
    """A workspace with one night, whose source the test then changes."""

    def __init__(self, workspace):
        self.workspace = workspace
        self.scores = pl.read_parquet(workspace.published("main")[NIGHT]).drop_nulls("risk").sort("visit_id")
        self.present = self.scores.filter(status="in_department")["visit_id"].to_list()

    @property
    def reader(self):
        return rereading.Rereader(self.workspace, self.workspace.settings(), "main")

    def change(self, table, edit):
        path = self.workspace.root / "warehouse" / f"{table}.parquet"
        edit(pl.read_parquet(path)).write_parquet(path)

    def add(self, table, **row):
        row = {name: value.replace(tzinfo=None) if name.endswith("_at") else value for name, value in row.items()}
        self.change(table, lambda rows: pl.concat([rows, pl.DataFrame([row])], how="diagonal_relaxed"))

    def event(self, visit_id, at):
        self.add(
            "emg_order", order_id=f"o{visit_id}", visit_id=visit_id, ordered_at=at, clinical_record="Defibrillation"
        )

    def forget_orders(self):
        self.change("emg_order", lambda rows: rows.filter(order_type="medication"))

    def configure(self, old, new):
        self.workspace.config.write_text(self.workspace.config.read_text().replace(old, new))

    def follow(self, as_of):
        """How many nights were read, and each visit's label, or why it has none."""
        nights = published_nights(self.workspace, "main")
        n_read = update_outcomes(self.reader, nights, as_of)
        rows = stored_outcomes(self.workspace, "main", nights).select("visit_id", "has_event", "unknown_because")
        return n_read, {visit: because or label for visit, label, because in rows.iter_rows()}


def test_a_label_is_an_event_of_the_patient_within_the_models_horizon(site):
    on_the_edge, just_after, before, returned, gone = site.present[:5]
    site.forget_orders()
    site.event(on_the_edge, NIGHT + HORIZON)
    site.event(just_after, NIGHT + HORIZON + MINUTE)
    site.event(before, NIGHT)
    patient = site.scores.filter(visit_id=returned)["patient_id"].item()
    site.add("emg_visit", visit_id="again", patient_id=patient, arrived_at=NIGHT + timedelta(days=2), sex="F")
    site.event("again", NIGHT + timedelta(days=2, hours=1))
    site.change("emg_visit", lambda rows: rows.filter(pl.col("visit_id") != gone))
    site.configure('horizon = "72h"', 'horizon = "1h"')
    (site.workspace.rules / "events.toml").write_text("not the model's rules")
    site.configure("[sources.main]", "[sources.main]\nrecords_events_after_departure = false")

    assert site.follow(MATURE - MINUTE) == (0, {})
    departed = site.scores.filter(status="departed")["visit_id"]
    assert site.follow(MATURE)[1] == {
        **dict.fromkeys(site.present, False),
        **dict.fromkeys(departed, "the source records no events after departure"),
        on_the_edge: True,
        returned: True,
        before: "the event came before the score, and was recorded late",
        gone: "the visit is no longer in the source",
    }


def test_outcomes_are_read_for_as_long_as_they_can_arrive(site):
    late, purged, too_late = site.present[:3]
    site.configure("[scoring]", '[monitoring]\nlate_outcomes = "5d"\n[scoring]')
    site.forget_orders()
    site.event(purged, NIGHT + MINUTE)
    assert site.follow(MATURE)[1][late] is False

    site.event(late, NIGHT + MINUTE)
    site.change("emg_visit", lambda rows: rows.filter(pl.col("visit_id") != purged))
    n_read, labels = site.follow(MATURE + timedelta(days=5))
    assert (n_read, labels[late], labels[purged]) == (1, True, True)

    site.event(too_late, NIGHT + MINUTE)
    assert site.follow(MATURE + timedelta(days=6)) == site.follow(MATURE) == (0, labels)
    # A night that retention deleted takes its outcomes along.
    site.workspace.published("main")[NIGHT].unlink()
    assert site.follow(MATURE) == (0, {})
    assert query(site.workspace, "FROM outcomes").is_empty()


def test_a_death_without_a_time_is_no_survivor_and_a_lost_table_no_good_news(site):
    site.forget_orders()
    site.add("emg_order", order_id="o", visit_id=site.present[0], clinical_record="Patient died")
    assert site.follow(MATURE)[1][site.present[0]] == "the outcome is in doubt"
    (site.workspace.root / "warehouse" / "emg_order.parquet").unlink()
    with pytest.raises(EdriskError, match="no table emg_order"):
        site.follow(MATURE + timedelta(days=1))


def test_a_source_that_stalled_gives_no_false_comfort(site):
    end = (NIGHT + timedelta(hours=1)).replace(tzinfo=None)
    stamps = {"emg_visit": "arrived_at", "lab_result": "resulted_at", "emg_order": "ordered_at"}
    for table, stamp in (stamps | {"emg_observation": "observed_at"}).items():
        site.change(table, lambda rows, stamp=stamp: rows.filter(pl.col(stamp) <= end))
    site.change("emg_visit", lambda rows: rows.with_columns(pl.col("departed_at", "diagnosed_at").clip(None, end)))
    labels = site.follow(MATURE)[1]
    assert {labels[visit] for visit in site.present} == {"the source ends before the horizon"}


def test_a_feed_that_loses_its_events_is_refused_and_leaves_no_rows_behind(site):
    site.forget_orders()
    for visit in site.present[:3]:
        site.event(visit, NIGHT + MINUTE)
    site.follow(MATURE)
    site.forget_orders()
    with pytest.raises(EdriskError, match="no longer holds most of the events"):
        monitor_site(site.workspace, "main", MATURE + MINUTE)
    assert query(site.workspace, "SELECT count(*) FROM outcomes WHERE has_event").item() == 3
    assert "Outcomes could not be read" in (site.workspace.reports / "index.html").read_text()
    assert not list(site.workspace.monitoring.rglob("*.duckdb"))


def test_backdated_rows_are_found_and_later_ones_are_not(site):
    low = site.scores.filter(status="in_department", risk_band="low").sort("risk")["visit_id"]
    left, dead, later, *_, sick = low
    deranged = {"Heart rate": "170", "Systolic blood pressure": "55", "SpO2": "70", "Respiratory rate": "44"}
    for item, value in deranged.items():
        site.add("emg_observation", visit_id=sick, observed_at=NIGHT, item=item, value=value)
    site.add("emg_observation", visit_id=later, observed_at=NIGHT + MINUTE, item="Heart rate", value="170")
    site.event(dead, NIGHT)
    departure = pl.when(visit_id=left).then((NIGHT - MINUTE / 2).replace(tzinfo=None)).otherwise("departed_at")
    site.change("emg_visit", lambda rows: rows.with_columns(departed_at=departure))
    site.add("emg_visit", visit_id="missed", patient_id="new", arrived_at=NIGHT - MINUTE, sex="F")

    found = measure_backdating(site.reader, published_nights(site.workspace, "main"), MATURE)
    assert list(found.kinds.values()) == [1, 0, 0, 1, 1]
    assert (found.n_patients, found.n_different, found.n_missed, found.n_band_changed) == (len(site.scores), 3, 1, 1)


def test_the_command_judges_live_nights_only_and_rebuilds_lost_pages(site, capsys):
    workspace, (version,) = site.workspace, versions(site.workspace)
    visits = site.scores.select("visit_id", "risk", "model_version")
    store_night(workspace, NIGHT - timedelta(days=1), visits, site="main", kind="backfill")
    shutil.rmtree(workspace.reports)
    monitor(workspace.root, MATURE.isoformat())

    assert "main (synthetic): too few events to judge." in capsys.readouterr().out
    assert len(list((workspace.reports / "runs").iterdir())) == 3
    assert (workspace.reports / "models" / f"{version}.html").exists()
    page = (workspace.reports / "monitoring" / "main.html").read_text()
    assert "Nothing differs." in page
    counts = dict(query(workspace, "SELECT run_kind, count(*) FROM outcomes GROUP BY 1").rows())
    assert counts == {"live": len(site.scores), "backfill": len(site.scores)}
    assert f"<th>All</th><td>{len(site.present)}</td>" in page
    with pytest.raises(EdriskError, match="in the future"):
        monitor(workspace.root, "2999-01-01")
