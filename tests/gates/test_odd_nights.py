"""A major incident or one bad row stops no site, and hides no fault of a feed."""

import random
from datetime import timedelta

import polars as pl
import pytest
from polars import col

from tests.demo_site import LAST_NIGHT, synthetic_tables
from tests.gates import faults
from tests.gates.faults import NOW, casualties, change, together
from tests.gates.test_quiet_faults import as_released

pytestmark = pytest.mark.slow

NAMED = {"age": 35, "sex": "M", "patient_id": "P" + col("visit_id")}
INCIDENTS = {
    "two hundred at once, with nothing measured": (200, casualties(200, 7, values=False)),
    "thirty of a default age, most of them rescued": (30, casualties(30, 9, 6, rescued=0.9, **NAMED)),
    "thirty through the day": (30, casualties(30, 22, 20)),
    "thirty at once, with extreme values": (30, casualties(30, 3)),
    "two hundred since the day before": (200, casualties(200, 30, 2, rescued=0.6)),
}


def assert_published(site, name):
    number, incident = INCIDENTS[name]
    site.suffer(incident)
    assert site.night()[0] is None
    published = pl.read_parquet(site.workspace.published("main")[LAST_NIGHT])
    assert published["visit_id"].str.starts_with("MI-").sum() == number


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.drill] * (n > 1)) for n, name in enumerate(INCIDENTS)]
)
def test_casualties_are_published_at_a_small_site(rural, name):
    assert_published(rural, name)


@pytest.mark.drill
def test_casualties_are_published_at_a_large_site(site):
    def twelvefold(tables):
        for name, table in tables.items():
            tables[name] = pl.concat(
                table.with_columns(col(pl.Datetime) + timedelta(days=n, minutes=7 * n), col("^.*_id$") + f"-{n}")
                for n in range(12)
            )

    site.forget_nights()
    site.always = twelvefold
    site.learn(together())
    for name in INCIDENTS:
        assert_published(site, name)


def test_casualties_hide_no_lost_column_or_feed(site):
    site.suffer(together(change("emg_visit", age=None), faults.drop(faults.LABS), casualties(200, 3)))
    assert site.gates()[0] == ["labs_feed", "missing_demographics"]


@pytest.mark.drill
def test_lost_ids_are_not_taken_for_casualties(rural):
    rural.suffer(change("emg_visit", patient_id=None))
    assert rural.gates()[0] == ["missing_demographics"]


@pytest.mark.drill
def test_corrected_arrivals_of_casualties_are_no_moved_clock(rural):
    rural.suffer(casualties(30, 27))
    assert rural.night(as_of=LAST_NIGHT - timedelta(days=1))[0] is None
    rural.suffer(casualties(30, 29))
    assert rural.gates()[0] == []


def three_visits(site):
    as_released(site, rates=[0.1] * 168)
    visits = synthetic_tables()["emg_visit"].filter(faults.RURAL, faults.recent("emg_visit"), col("arrived_at") < NOW)
    site.always = faults.only_visits(col("visit_id").is_in(visits["visit_id"][-3:].implode()))


def test_one_missing_visit_with_a_week_of_rows_is_no_broken_join(rural):
    def long_stay_without_its_visit(tables):
        times = [NOW - timedelta(days=day, hours=3) for day in range(7)]
        rows = pl.DataFrame({"observed_at": times}).with_columns(
            visit_id=pl.lit("lost"), item=pl.lit("Heart rate"), value=pl.lit("80")
        )
        tables[faults.VITALS] = pl.concat([tables[faults.VITALS], rows], how="diagonal_relaxed")

    three_visits(rural)
    config = rural.workspace.config
    config.write_text(config.read_text().replace('window = "24h"', 'window = "7d"'))
    rural.suffer(long_stay_without_its_visit)
    assert "broken_joins" not in rural.gates()[0]


@pytest.mark.parametrize(
    "seeds",
    [
        range(1),
        pytest.param(range(1, 15), marks=pytest.mark.drill),
        pytest.param(range(15, 60), marks=[pytest.mark.drill, pytest.mark.by_hand]),
    ],
)
def test_no_damaged_cell_stops_a_night_of_three_visits(rural, seeds):
    def damage(tables):
        name = choose(sorted(name for name in tables if len(tables[name])))
        table = tables[name]
        column, row = choose(table.columns), choose(range(len(table)))
        if table[column].dtype == pl.Datetime:
            value = choose([None, *(NOW + timedelta(hours=hours) for hours in (-100_000, -30, -12, -0.1, 5))])
        else:
            value = choose(
                [None, "0", "9999999", "-1", "?!", "CPR"] if table[column].dtype == pl.String else [None, 0, 99]
            )
        tables[name] = table.with_columns(table[column].clone().scatter(row, value))

    three_visits(rural)
    for seed in seeds:
        choose = random.Random(seed).choice
        rural.suffer(damage)
        assert rural.night()[0] is None, seed
