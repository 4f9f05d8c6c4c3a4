"""What a run's page says of its patients, and that no small count can be worked out from it."""

import re
from collections import Counter
from datetime import timedelta
from itertools import product
from operator import ne
from random import Random

import polars as pl
import pytest

from edrisk.core.errors import GateStop
from edrisk.core.small_counts import is_small
from edrisk.gates.facts import rate
from edrisk.monitoring.performance import RISING_BANDS
from edrisk.reports import wording
from edrisk.reports.run_page import write_run_page
from edrisk.synthetic import warehouse
from tests.demo_site import LAST_NIGHT, run_night, synthetic_tables
from tests.reports.pages import text_of
from tests.stored_runs import check, day, store_night

HOUR = timedelta(hours=1)
VISITS = {f"v{n}": 0.01 for n in range(40)}
CELLS = [*product(("in_department", "departed"), RISING_BANDS), ("event_recorded", "none"), ("unscored", "none")]


def rows_of(patients):
    rows = pl.DataFrame(list(patients.elements()), ["status", "risk_band"], orient="row")
    return rows.with_columns(
        pl.col("risk_band").replace("none", None),
        visit_id=pl.int_range(pl.len()).cast(str),
        risk=pl.when(pl.col("status").is_in(["in_department", "departed"])).then(0.1),
    )


def page_of(workspace, patients):
    """The whole page, with checks that passed and failed on counts of the same patients."""
    scored = sum(n for (status, _), n in patients.items() if status in ("in_department", "departed"))
    high = sum(n for (_, band), n in patients.items() if "high" in band)
    total = patients.total()
    checks = [
        check("sicker_night", passed=True, seen=rate("risk", high, scored, 0.05, "high or very high")["seen"]),
        check("more_rejects", "warning", seen=rate("labs", round(0.6 * total), total, 0.05, "set aside")["seen"]),
    ]
    run_id = store_night(workspace, day(0), rows_of(patients), site="main", checks=checks, started=day(0))
    return text_of(write_run_page(workspace, run_id)).replace(run_id, "")


def test_no_small_count_can_be_worked_out_from_a_published_nights_page(hospital):
    """A count is safe if a night on which it differs would have had the very same page."""

    def counts(patients):
        """Of each status, and of each band among those with a risk."""
        found = Counter(status for status, _ in patients.elements())
        return found + Counter(cell[1] for cell in patients.elements() if cell in CELLS[:10])

    random, n_small = Random(0), 0
    for size in (14, 35, 35, 60, 60, 150):
        weights = [random.random() * each for each in (20, 1, 5, 2, 1) * 2 + (2, 1)]
        patients = Counter(random.choices(CELLS, weights, k=size))
        true, shown = counts(patients), page_of(hospital.workspace, patients)
        small = [key for key, n in true.items() if is_small(n)]
        moves = [(a, b) for a in patients for b in CELLS if sum(map(ne, a, b)) == 1]
        moves += [(None, cell) for cell in CELLS] + [(cell, None) for cell in patients]
        twins = [patients - Counter([gone]) + Counter([come] if come else []) for gone, come in moves]
        for key in small:
            differing = (twin for twin in twins if counts(twin)[key] != true[key])
            assert any(page_of(hospital.workspace, twin) == shown for twin in differing), (key, patients, shown)
        n_small += len(small)
    assert n_small > 20


def test_low_risk_and_the_total_stay_visible_and_a_patient_counts_once(hospital):
    patients = Counter({CELLS[0]: 30, CELLS[5]: 31, CELLS[2]: 9, CELLS[3]: 3, CELLS[10]: 2})
    rows = rows_of(patients).with_columns(patient_id="visit_id")
    again = rows.filter(risk_band="high").with_columns(visit_id="again" + pl.col("visit_id"), status=pl.lit("departed"))
    run_id = store_night(hospital.workspace, day(0), pl.concat([rows, again]), site="main")
    reasons = ["orphan"] * 11 + ["unreadable value"] * 2
    rejects = {"source_table": "lab_result", "row_key": "MRN-1", "column_name": "value", "value": "free text"}
    pl.DataFrame({"reason": reasons, **rejects}).write_parquet(
        hospital.workspace.runs / run_id / "rejects.main.parquet"
    )
    text = text_of(write_run_page(hospital.workspace, run_id))
    assert "This run gave risks for 73 patients." in text
    assert "61 low risk 12 moderate or high risk 0 very high risk" in text
    assert "Already resuscitated or dead fewer than 10 more" in text
    assert "lab_result.value orphan about 10 lab_result.value unreadable value fewer than 10" in text
    assert not re.search("MRN|free text|75", text)


@pytest.mark.parametrize(
    ("seen", "rough"),
    [
        ("B12: unreadable in 222 of 1,261 visits.", "B12: unreadable in about 20% of the visits."),
        ("Set aside in most of 61 visits; usually 15%.", "Set aside in most of the visits; usually 15%."),
        ("In 24 hours: 47, where about 93 are usual.", "In 24 hours: about 50, where about 93 are usual."),
        ("In fewer than 10 visits, for 45 minutes.", "In fewer than 10 visits, for 45 minutes."),
    ],
)
def test_only_counts_of_people_are_made_rough(seen, rough):
    assert wording.with_rough_counts(seen) == rough


def test_a_stop_is_over_but_its_patients_wait_for_a_backfill_after_a_week_without_risks(hospital):
    page = hospital.night(day(0), status="stopped", checks=[check()], due=VISITS)
    hospital.night(day(9), {"other": 0.01})
    assert re.search(r"Is it over\? Yes\..*40 patients.*scored later\? No\. Risks came again more than", text_of(page))
    hospital.night(day(0), VISITS, kind="backfill", after=timedelta(days=10))
    assert "Yes, all of them, by a run that filled in Thu 1 Jan 2026" in text_of(page)
    written = page.stat().st_ino
    hospital.night(day(1), VISITS, kind="backfill", after=timedelta(days=10))
    assert page.stat().st_ino == written


def test_those_who_had_their_last_risk_before_the_stop_did_not_go_unscored(hospital):
    left = pl.DataFrame({"visit_id": list(VISITS)[:25], "risk": 0.01, "status": "departed"})
    hospital.night(day(0), left)
    assert "15 patients" in text_of(hospital.night(day(0, 6), status="stopped", checks=[check()], due=VISITS))


def test_a_stop_that_cost_the_ward_nothing_and_one_that_a_waiver_ended(hospital):
    hospital.night(day(0), VISITS)
    text = text_of(hospital.night(day(0), status="stopped", checks=[check()], due=VISITS, after=HOUR))
    assert ("The ward was not affected." in text, "unscored" in text) == (True, False)
    assert "with care. A second run for the same time gave no risks." in text_of(hospital.front(day(0, 1)))

    page = hospital.night(day(1), status="stopped", checks=[check()], due=VISITS)
    hospital.night(day(1), VISITS, checks=[check(waiver={"by": "on-call", "reason": "Known"})], after=HOUR)
    assert "That run needed a waiver, so the cause may still be there." in text_of(page)


@pytest.mark.slow
def test_a_night_that_a_gate_stops_records_whom_it_left_unscored(workspace):
    tables, yesterday = synthetic_tables(), LAST_NIGHT - timedelta(days=1)
    silent = tables["lab_result"].filter(pl.col("resulted_at") < (yesterday - 30 * HOUR).replace(tzinfo=None))
    warehouse.write(tables | {"lab_result": silent}, workspace.root / "warehouse")
    with pytest.raises(GateStop):
        run_night(workspace, yesterday)
    (page,) = workspace.reports.glob("runs/*-main-*.html")
    warehouse.write(tables, workspace.root / "warehouse")
    n_scored = run_night(workspace, yesterday)["risk"].count()
    assert re.search(f"Lab results are not arriving.* {n_scored} patients, .* Yes, all of them", text_of(page))
