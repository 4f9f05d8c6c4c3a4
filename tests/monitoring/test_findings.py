"""Nights of made-up scores, whose faults are known."""

import re
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from edrisk.monitoring.drift import measure_drift
from edrisk.monitoring.findings import find
from edrisk.monitoring.nights import outcomes_file, published_nights
from edrisk.monitoring.performance import auroc_of, by_status, yield_of
from edrisk.monitoring.verdict import reasons_to_retrain
from edrisk.reports.monitoring_page import write_monitoring_page
from edrisk.schemas.frames import polars_schema
from edrisk.schemas.views import Outcomes
from edrisk.snapshots.frames import Snapshots
from edrisk.workspace.versions.card import read_card, versions
from tests.browser import open_page
from tests.demo_site import TRAINED_AT
from tests.stored_runs import store_night

NO_SHIFTS = pl.DataFrame(schema={"kind": str, "subject": str, "is_compared": bool, "has_drifted": bool})


def scores(n, *, seed=0, factor=1.0, shift=0.0):
    """Events happen `factor` times as often as the risks say."""
    random = np.random.default_rng(seed)
    risk = expit(random.normal(-3.5 + shift, 1.2, n))
    ids = [f"{seed}-{number}" for number in range(n)]
    frame = pl.DataFrame(
        {"visit_id": ids, "patient_id": ids, "risk": risk, "has_event": random.random(n) < factor * risk}
    )
    return frame.with_columns(
        status=pl.lit("in_department"), risk_band=pl.when(pl.col("risk") > 0.1).then(pl.lit("high"))
    )


def reasons(outcomes, tested=0.78, age=timedelta(days=30)):
    return reasons_to_retrain(by_status(outcomes), auroc_of(outcomes), tested, NO_SHIFTS, TRAINED_AT, TRAINED_AT + age)


@pytest.mark.parametrize(
    ("outcomes", "age", "expected"),
    [
        (scores(4000), 365, []),
        (scores(4000), 366, ["366 days ago"]),
        (scores(4000, factor=2), 30, ["in the department are too low"]),
        (scores(4000, factor=0.4), 30, ["are too high"]),
        (scores(4000).with_columns(pl.col("risk").shuffle(0)), 30, ["ranks patients worse"]),
        (scores(60, factor=4), 30, []),
    ],
)
def test_when_retraining_is_due(outcomes, age, expected):
    found = reasons(outcomes, age=timedelta(days=age))
    assert len(found) == len(expected)
    assert all(words in reason for words, reason in zip(expected, found, strict=True))


def test_scoring_the_same_patients_again_adds_no_certainty():
    once = scores(200)
    repeated = pl.concat([once] * 10)
    assert once["has_event"].sum() < 20 < repeated["has_event"].sum()
    assert auroc_of(repeated) is None
    assert yield_of(repeated).observed == pytest.approx(yield_of(once).observed)
    assert yield_of(once).ratio.value == pytest.approx(once["has_event"].sum() / once["risk"].sum())


def test_a_small_band_joins_its_neighbour_and_a_patient_in_both_counts_once():
    def merged(**bands):
        """Each band has the patients of a range of numbers, and the first few of them an event."""
        rows = [
            {"visit_id": str(n), "patient_id": str(n), "risk": 0.1, "risk_band": band, "has_event": n - first < n_cases}
            for band, (first, last, n_cases) in bands.items()
            for n in range(first, last)
        ]
        found = by_status(pl.DataFrame(rows).with_columns(status=pl.lit("departed")))["departed"].bands
        return {" ".join(names): (each.n_patients, each.n_cases) for names, each in found.items()}

    assert merged(low=(0, 90, 3), moderate=(90, 130, 12), high=(130, 180, 20)) == {
        "low moderate": (130, 15),
        "high": (50, 20),
    }
    assert merged(low=(0, 90, 0), high=(90, 96, 0), very_high=(90, 96, 0)) == {"low high very_high": (96, 0)}


@pytest.mark.slow
def test_drift_and_miscalibration_reach_the_page(workspace):
    card = read_card(workspace, versions(workspace)[0])
    steady, rescaled, dropped, *_ = card.items
    for week in range(8):
        is_late, random, n = week >= 4, np.random.default_rng(week), 400
        night = scores(n, seed=week, factor=2, shift=0.8 * is_late).with_columns(model_version=pl.lit(card.version))
        run_id = store_night(workspace, TRAINED_AT + timedelta(weeks=week), night.drop("has_event"), site="main")
        items = {steady: 1, rescaled: 3 if is_late else 1, "a rare label": 9**is_late} | (
            {} if is_late else {dropped: 1}
        )
        values = pl.concat(
            pl.DataFrame({"snapshot": range(n), "item": item, "number": scale * random.lognormal(4, 0.5, n)})
            for item, scale in items.items()
        )
        rows = pl.DataFrame({name: random.uniform(1, 5, n) for name in ("age", "triage_level", "hours_since_arrival")})
        rows = rows.with_columns(night["visit_id"], snapshot=pl.int_range(n))
        files = Snapshots.files(workspace.runs / run_id / "snapshots")
        for frame, path in zip((rows, values, rows), files, strict=True):
            frame.write_parquet(path, mkdir=True)
        last = published_nights(workspace, "main")[-1]
        outcomes = night.with_columns(as_of=last.as_of).match_to_schema(
            polars_schema(Outcomes), missing_columns="insert"
        )
        outcomes.write_parquet(outcomes_file(workspace, "main", last), mkdir=True)

    nights = published_nights(workspace, "main")
    assert not measure_drift(workspace, "main", nights[:4], card).shifts["has_drifted"].any()
    findings = find(workspace, "main", nights, nights[-1].matured_at)
    shifts = {row["subject"]: row for row in findings.drift.shifts.to_dicts()}
    assert {name for name, row in shifts.items() if row["has_drifted"]} == {rescaled, dropped, "in_department"}
    assert shifts[rescaled]["shift"] == pytest.approx(np.log(3) / 0.5, abs=0.15)
    assert shifts[rescaled]["typical"] == pytest.approx(3 * np.exp(4), rel=0.05)
    assert findings.current["in_department"].overall.n_patients == 3200
    assert find(workspace, "main", nights, nights[1].matured_at).current["in_department"].overall.n_patients == 800

    path = write_monitoring_page(workspace, workspace.settings(), "main", findings.summary, findings, None)
    page = path.read_text()
    assert re.search("in the department are too low.*in the department have drifted", page, re.DOTALL)
    assert "2 of the 6 things that the model reads have clearly changed" in page
    assert "The risks of patients who had left the department were not compared" in page
    assert re.search(r"<strong>too low</strong>.\s+For every 10 events predicted, (19|20|21|22) happened\.", page)
    assert page.count("<figure") == 3
    assert "a rare label" not in page
    shown = open_page(path)
    assert "Retraining is due. The risks of patients in the department are too low." in shown["opening"]
    assert (shown["cut_off"], "AUROC" in shown["opening"]) == ([], False)
