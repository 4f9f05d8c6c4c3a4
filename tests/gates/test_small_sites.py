"""Sites with about ten patients a night, whose profile is learned here and put in the shared model's card."""

import json
from datetime import timedelta

import polars as pl
import pytest

from tests.demo_site import LAST_NIGHT
from tests.gates import faults

pytestmark = pytest.mark.slow


def test_ten_patients_pass_with_their_labs_and_stop_without(site):
    rare = faults.change("emg_visit", pl.col("visit_id") == "SYN-V001004", hours=10_000, complaint="Xyzzy")
    profile = site.learn(faults.together(faults.only_visits(faults.RURAL), rare))
    assert "xyzzy" not in json.dumps(profile).lower()
    assert sum(profile["arrivals"]["rates"]) / 7 == pytest.approx(10, abs=0.5)
    assert site.night()[0] is None
    site.suffer(faults.together(faults.only_visits(faults.RURAL), faults.drop(faults.LABS)))
    assert "labs_feed" in site.night()[0]


def test_a_night_without_visits_is_published_empty_where_that_is_plausible(site):
    is_gone = pl.col("departed_at") < faults.NOW - timedelta(hours=24)
    site.learn(faults.only_visits(faults.one_in(12, "visit_id") & is_gone))
    assert site.night() == (None, {})
    assert pl.read_parquet(site.workspace.published("main")[LAST_NIGHT]).is_empty()


def test_five_visits_a_day_may_miss_one_day_but_not_three(site):
    def until(hours):
        is_loaded = pl.col("departed_at") < faults.NOW - timedelta(hours=hours)
        return faults.only_visits(faults.one_in(5, "visit_id") & is_loaded)

    profile = site.learn(until(24))
    assert sum(profile["arrivals"]["rates"]) / 7 == pytest.approx(5, abs=0.5)
    assert site.night()[0] is None
    for hours, seen in ((65, "Arrivals in the last "), (31 * 24, "Arrivals in the last 720 hours: 0")):
        site.suffer(until(hours))
        stop, failed = site.night()
        assert "no_visits" in stop
        assert failed["no_visits"]["seen"].startswith(seen)


@pytest.mark.drill
def test_a_lab_that_always_closes_in_the_evening_stops_nothing(site):
    is_closed = ~pl.col("resulted_at").dt.hour().is_between(6, 13)
    closing = faults.drop(faults.LABS, is_closed, hours=10_000)
    site.suffer(closing)
    assert "labs_feed" in site.night()[0]
    site.learn(closing)
    assert site.night()[0] is None


@pytest.mark.drill
@pytest.mark.by_hand
def test_a_month_of_a_rural_site_has_no_stop(site):
    site.learn(faults.only_visits(pl.col("visit_id").hash(0) % 12 < 5))
    assert [site.night(as_of=LAST_NIGHT - timedelta(days=days))[0] for days in range(30, -1, -1)] == [None] * 31
