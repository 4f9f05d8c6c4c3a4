"""Faults are put into a night's data, and each must be stopped or warned of by name."""

import re
from datetime import UTC, timedelta

import polars as pl
import pytest

from edrisk.analysts.query import query
from edrisk.core.errors import EdriskError
from edrisk.models.scorer import Scorer
from edrisk.runner.begin import begin_night
from edrisk.runtime import clock
from edrisk.workspace import artifacts
from edrisk.workspace.versions import checksums
from tests.demo_site import LAST_NIGHT
from tests.gates import faults

pytestmark = pytest.mark.slow


def assert_stopped(site, check, words):
    before = site.published()
    stop, failed = site.night()
    assert stop, failed
    assert check in failed, stop
    assert words in failed[check]["seen"]
    assert all(failed[check][part] in stop for part in ("check", "seen", "why", "remedy"))
    assert "SYN-" not in stop + str(failed)
    assert not re.search(r"(?<![\d.,])[1-9] (of|visits|arrivals|ids)\b|: [1-9][,.] ", stop)
    assert site.published() == before


def assert_published(site, stop):
    assert stop is None
    assert LAST_NIGHT in site.workspace.published("main")


def _once_in_the_default_run():
    """The first fault of each of these checks runs with the other tests; the rest run with `-m drill`."""
    checks = {"labs_feed", "source_stale", "changed_scale", "changed_unit", "impossible_values", "clock_behind"}
    checks |= {"conflicting_duplicates", "broken_joins", "too_many_rejects", "stuck_values", "false_departures"}
    for name, (_, check, _) in faults.STOPS.items():
        yield pytest.param(name, marks=() if check in checks else pytest.mark.drill)
        checks.discard(check)


@pytest.mark.parametrize("name", list(_once_in_the_default_run()))
def test_a_fault_stops_the_night(site, name):
    fault, check, words = faults.STOPS[name]
    site.suffer(fault)
    assert_stopped(site, check, words)


@pytest.mark.drill
def test_rows_from_the_future_stop_a_live_night(site, monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: faults.NOW.replace(tzinfo=UTC))
    site.suffer(faults.shift(5))
    assert_stopped(site, "clock_in_future", "after the present time")


@pytest.mark.parametrize(
    ("spoil", "check", "words"),
    [
        (lambda risks: risks.with_columns(pl.all() * 0 + 0.01), "collapsed_scores", "all of"),
        (lambda risks: risks.with_columns(pl.all().round(1)), "risk_in_range", "outside (0, 1)"),
        (lambda risks: risks.with_columns(pl.all() / 100), "implausibly_safe", "times those of"),
    ],
)
def test_a_broken_model_stops_the_night(site, monkeypatch, spoil, check, words):
    sound = Scorer.risks
    monkeypatch.setattr(Scorer, "risks", lambda *arguments: spoil(sound(*arguments)))
    assert_stopped(site, check, words)


def test_a_lost_row_stops_the_night(site, monkeypatch):
    monkeypatch.setattr(artifacts, "conform", lambda frame, _: frame[1:] if "status" in frame else frame)
    assert_stopped(site, "one_score_each", "exactly one score: fewer than 10")


def test_lesser_faults_are_warned_of_and_the_night_goes_on(site, caplog):
    site.suffer(faults.together(*(fault for fault, _, _ in faults.WARNINGS.values())))
    config, rules = site.workspace.config, site.workspace.rules / "events.toml"
    config.write_text(config.read_text().replace('horizon = "72h"', 'horizon = "48h"'))
    rules.write_text(rules.read_text(encoding="utf-8").replace('"arrested", ', "", 1), encoding="utf-8")
    card_file = next(site.workspace.models.glob("*/model.json"))
    card_file.write_text(card_file.read_text(encoding="utf-8").replace('"as_of": "2026', '"as_of": "2024'), "utf-8")
    checksums.record(card_file.parent)
    stop, failed = site.night()
    assert_published(site, stop)
    expected = {check: words for _, check, words in faults.WARNINGS.values()}
    expected |= {
        "horizon_changed": "48h",
        "rules_changed": "events.toml",
        "old_model": "763 days",
        "input_gone": "sodium",
    }
    assert set(failed) == set(expected)
    for check, words in expected.items():
        assert words in failed[check]["seen"]
        assert f"{check}: {failed[check]['seen']}" in caplog.text


@pytest.mark.parametrize(
    ("fault", "check"), [(faults.walking_wounded, "surge"), (faults.sicker_patients, "sicker_night")]
)
def test_a_busy_or_sick_night_is_only_a_warning(site, fault, check):
    site.suffer(fault)
    stop, failed = site.night()
    assert_published(site, stop)
    assert check in failed


@pytest.mark.drill
@pytest.mark.parametrize("window", ["1h", "8h", "7d"])
def test_other_windows_pass_when_clean_and_stop_without_vitals(site, window):
    config = site.workspace.config
    config.write_text(config.read_text().replace('window = "24h"', f'window = "{window}"'))
    site.forget_nights()
    assert site.night()[0] is None
    site.suffer(faults.drop(faults.VITALS))
    assert_stopped(site, "observations_feed", ": 0,")


def test_a_clean_night_has_no_warning(site):
    assert site.night() == (None, {})


@pytest.mark.drill
def test_a_mapping_cures_a_changed_scale(site):
    site.suffer(faults.change(faults.LABS, faults.item("Haemoglobin"), hours=10_000, value=faults.times(0.1)))
    with site.workspace.config.open("a") as config:
        config.write('[[sources.main.item_mappings]]\nlabel = "Haemoglobin"\nfactor = 10\n')
    assert site.night() == (None, {})


@pytest.mark.drill
def test_an_outage_during_missed_nights_is_found(site):
    site.forget_nights()
    site.night(as_of=LAST_NIGHT - timedelta(days=3))
    site.suffer(faults.drop(faults.LABS, ~faults.recent(faults.LABS, 24), hours=48))
    assert_stopped(site, "labs_feed", "the 24 hours that ended 24 hours ago: 0")


def test_the_command_stops_with_3_and_still_reports(site, cli):
    site.suffer(faults.drop(faults.LABS))
    command = ("run", "-w", site.workspace.root, "--as-of", LAST_NIGHT.isoformat())
    assert "labs_feed" in cli(*command, code=3).stderr
    assert any("labs_feed" in page.read_text(encoding="utf-8") for page in site.workspace.reports.rglob("*.html"))
    assert "Did you mean labs_feed" in cli(*command, "--waive", "lab_feed", "--reason", "Known.", code=2).stderr


def test_analysts_see_a_waiver_for_as_long_as_its_risks_are_current(site):
    def current():
        return query(site.workspace, "SELECT DISTINCT last_run_status, n_waived FROM current_risks").rows()

    with site.workspace.config.open("a") as config:
        config.write('[sources.other]\nlocation = "warehouse"\n')
    assert current() == [("published", 0)]
    site.suffer(faults.drop(faults.LABS))
    site.night(["labs_feed"])
    assert current() == [("published", 1)]
    assert "--site main --waive labs_feed" in site.night()[0]
    assert current() == [("stopped", 1)]


def test_a_damaged_earlier_night_is_named_and_stops_nothing(site, caplog):
    (path,) = site.workspace.published("main").values()
    path.write_bytes(path.read_bytes()[:500])
    assert site.night() == (None, {})
    assert f"{path} cannot be read" in caplog.text
    with pytest.raises(EdriskError, match=f"damaged.*{path.name}"):
        query(site.workspace, "FROM risk_scores")


def test_an_as_of_that_has_not_come_is_warned_of(site, monkeypatch, caplog):
    begin_night(site.workspace, "main", LAST_NIGHT)
    assert not caplog.text
    monkeypatch.setattr(clock, "now", lambda: LAST_NIGHT - timedelta(hours=3))
    begin_night(site.workspace, "main", LAST_NIGHT)
    assert "The as-of 2026-03-01 02:00 UTC has not come yet" in caplog.text
