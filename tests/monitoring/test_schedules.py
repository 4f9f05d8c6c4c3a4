"""Monitoring counts patients, episodes and days, however often a site scores."""

import re
from datetime import timedelta

import polars as pl
import pytest

from edrisk.monitoring import findings as found
from edrisk.monitoring.live_alerts import judge_alerts
from edrisk.monitoring.nights import followed_scores, one_a_day, outcomes_file, published_nights, save_nights
from edrisk.monitoring.verdict import OUTGROWN
from edrisk.reports.monitoring_page import write_monitoring_page
from edrisk.schemas.alerts import Alerts
from edrisk.schemas.frames import polars_schema
from edrisk.schemas.views import Events, Outcomes
from edrisk.settings.config import Outcome
from edrisk.workspace import alerts, published
from edrisk.workspace.versions.card import Provisional, read_card, read_evidence, versions
from tests.demo_site import TRAINED_AT
from tests.monitoring.test_findings import scores
from tests.stored_runs import day, risk_table, store_night

HOUR = timedelta(hours=1)
SPAN, OUTCOME = (day(0), day(10)), Outcome(horizon="12h", recording_lag="12h")


def episodes(*rows):
    """Each is a visit, the hours at which it was raised and last high, and any other columns."""
    usual = {"run_kind": "live", "is_after_event": False, "status": "in_department"}
    listed = [
        {"alert_id": str(n), "visit_id": visit, "patient_id": visit[0], "last_high_at": day(0, last)}
        | dict.fromkeys(("opened_at", "notified_at"), day(0, raised))
        | usual
        | dict(*other)
        for n, (visit, raised, last, *other) in enumerate(rows)
    ]
    return pl.DataFrame(listed, polars_schema(Alerts))


def events(**hours):
    listed = [{"visit_id": visit, "patient_id": visit[0], "event_at": day(0, at)} for visit, at in hours.items()]
    return pl.DataFrame(listed, polars_schema(Events))


def test_alerts_are_judged_by_episode_and_an_event_before_any_score_is_missed():
    raised = episodes(
        ("a", 1, 2),
        ("a", 5, 6),
        # Its event comes on a later visit, at the edge of the horizon.
        ("b1", 1, 30),
        ("c", 1, 1),
        ("d", 9, 9, {"is_after_event": True}),
        ("e", 9, 9),
        ("f", 1, 2, {"run_kind": "backfill", "notified_at": None}),
        ("g", 1, 8, {"run_kind": "backfill", "notified_at": day(0, 7)}),
        ("h", 230, 230),
        ("i", 3, 3, {"status": "departed"}),
        ("j", 4, 4, {"patient_id": None}),
    )
    happened = events(a=7, b2=42, c=14, d=8, e=8, f=3, g=9, j=8, unscored=20, x=-5, y=300)
    live = judge_alerts(raised, happened, OUTCOME, SPAN, 10, follows_patients=False)
    assert (live.alerts, live.per_shift) == ((10, 9), 10 / 30)
    assert (live.caught.n, live.missed.n, live.sensitivity.value) == (4, 5, 4 / 9)
    # The warnings are of 6, 41, 2 and 4 hours.
    assert live.hours_of_warning[0] == 5
    assert (live.true, live.false, live.true_share.value) == ((5, 4), (1, 1), 5 / 6)
    assert judge_alerts(raised, happened, OUTCOME, SPAN, 10, follows_patients=True).false.n == 2


@pytest.fixture
def card(workspace):
    return read_card(workspace, versions(workspace)[0])


def follow(workspace, has_event):
    """Store every followed score's outcome, as a monitoring would."""
    nights = published_nights(workspace, "main")
    for night in nights:
        outcomes = followed_scores(workspace, "main", night).with_columns(has_event=has_event)
        outcomes = outcomes.match_to_schema(polars_schema(Outcomes), missing_columns="insert", extra_columns="ignore")
        outcomes.write_parquet(outcomes_file(workspace, "main", night), mkdir=True)
    return found.find(workspace, "main", nights, nights[-1].matured_at)


def page_of(workspace, findings):
    path = write_monitoring_page(workspace, workspace.settings(), "main", findings.summary, findings, None)
    return re.sub(r"\s+", " ", path.read_text())


@pytest.mark.slow
def test_two_patients_never_show_as_twelve(workspace, card):
    for run in range(36):
        risk = 0.001 if run % 3 else 0.9
        visits = pl.DataFrame({"visit_id": ["a", "b"], "risk": risk, "model_version": card.version})
        store_night(workspace, TRAINED_AT + run * 12 * HOUR, visits, site="main")
    alerts.update(workspace, "main")
    findings = follow(workspace, pl.col("risk") > 0.5)
    assert (findings.alerts.alerts, findings.current["in_department"].overall.n_patients) == ((24, 2), 2)
    assert findings.drift.shifts["typical"].count() == 0
    page = page_of(workspace, findings)
    assert "They concerned fewer than 10 patients." in page
    assert not re.search(r"<td> ?\d", page)


@pytest.mark.slow
def test_the_alerts_are_counted_up_to_the_newest_run_though_one_an_hour_is_followed(workspace, card):
    for run in range(32):
        visits = pl.DataFrame({"visit_id": ["a"], "risk": 0.9 if run == 31 else 0.001, "model_version": card.version})
        store_night(workspace, TRAINED_AT + run * HOUR / 4, visits, site="main")
    alerts.update(workspace, "main")
    assert follow(workspace, pl.lit(False)).alerts.alerts == (1, 1)


@pytest.mark.slow
def test_a_day_of_ticks_is_one_day_and_is_followed_once_an_hour(workspace, card, monkeypatch):
    start, step, read = TRAINED_AT.replace(hour=0), timedelta(minutes=5), []
    visits = pl.DataFrame({"visit_id": ["here", "left"], "risk": 0.01, "status": ["in_department", "departed"]})
    table = risk_table(visits.with_columns(model_version=pl.lit(card.version)), "main", start, "tick")
    ticks = [start + n * step for n in range(288 + 100)]

    def tables(_workspace, _site, after=None, through=None):
        for at in (at for at in ticks if (not after or at > after) and (not through or at <= through)):
            read.append(at)
            yield at, table.with_columns(as_of=at, scored_at=pl.Series([at, start]), run_id=pl.lit(str(at)))

    monkeypatch.setattr(published, "tables", tables)
    save_nights(workspace, "main", published_nights(workspace, "main"))
    ticks += [start + n * step for n in range(288 + 100, 2 * 288)]
    days = published_nights(workspace, "main")
    assert len(read) <= 2 * 24 + 2
    assert [night.as_of for night in one_a_day(days, workspace.settings(), "main")] == [
        start + 2 * HOUR,
        start + 26 * HOUR,
    ]
    assert [len(night.ticks) for night in days] == [24, 24]
    assert dict(followed_scores(workspace, "main", days[1])["visit_id"].value_counts().rows()) == {
        "here": 24,
        "left": 1,
    }
    del ticks[:288]
    assert published_nights(workspace, "main") == days[1:]


@pytest.mark.slow
def test_the_live_auroc_is_held_against_the_replays_and_a_provisional_model_is_outgrown(workspace, card, monkeypatch):
    night = scores(2000).with_columns(model_version=pl.lit(card.version))
    store_night(workspace, TRAINED_AT, night.drop("has_event"), site="main")
    evidence = read_evidence(workspace, card.version)
    assert follow(workspace, night["has_event"]).tested_auroc == evidence["nights"]["figures"]["auroc"]

    def reasons(replayed, has_event=night["has_event"]):
        monkeypatch.setattr(found, "read_evidence", lambda *_: {"nights": {"figures": {"auroc": replayed}}})
        return follow(workspace, has_event).summary.reasons

    assert reasons(0.75) == reasons(None) == []
    assert "down from 0.99" in reasons(0.99)[0]
    figures = dict.fromkeys(Provisional.model_fields, 1)
    monkeypatch.setattr(found, "read_card", lambda *_: card.model_copy(update={"provisional": Provisional(**figures)}))
    assert reasons(0.99) == [OUTGROWN]
    assert reasons(0.99, night["has_event"] & (night["has_event"].cum_sum() < 20)) == []
