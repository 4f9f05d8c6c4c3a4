from datetime import timedelta

import pytest

from edrisk.runner import retention
from edrisk.runtime import clock
from edrisk.settings.operations import Retention
from edrisk.workspace.records import read_record
from edrisk.workspace.versions.card import versions
from tests.demo_site import LAST_NIGHT
from tests.evaluation.cohorts import copy_model
from tests.runner import toys

pytestmark = pytest.mark.slow


def ages(moments):
    return sorted((LAST_NIGHT - moment).days for moment in moments)


def recorded_nights(workspace):
    records = [read_record(workspace, path.name) for path in workspace.runs.iterdir()]
    return ages(record.as_of for record in records if record.kind == "live")


def test_only_what_is_older_than_its_setting_goes(workspace, monkeypatch):
    for days in (30, 20, 9):
        toys.night(workspace, LAST_NIGHT - timedelta(days=days))
    assert ages(workspace.published("main")) == recorded_nights(workspace) == [9, 20, 30]

    monkeypatch.setattr(clock, "now", lambda: LAST_NIGHT)
    toys.configure(workspace, '[retention]\nrisks = "25d"\nrun_records = "10d"')
    toys.night(workspace)
    assert (ages(workspace.published("main")), recorded_nights(workspace)) == ([0, 9, 20], [0, 9])

    monkeypatch.setattr(clock, "now", lambda: LAST_NIGHT + timedelta(days=365))
    retention.apply(workspace, Retention(risks="7d"))
    assert ages(workspace.published("main")) == recorded_nights(workspace) == [0]
    assert len(list(workspace.risk_scores.iterdir())) == 1


def test_promoted_models_and_the_newest_stay(workspace, monkeypatch):
    (promoted,) = versions(workspace)
    for name in (f"{promoted}-passed-over", f"{promoted}-waiting"):
        copy_model(workspace, name)
    retention.apply(workspace, Retention(unpromoted_models="30d"))
    assert len(versions(workspace)) == 3

    later = clock.now() + timedelta(days=31)
    monkeypatch.setattr(clock, "now", lambda: later)
    retention.apply(workspace, Retention(unpromoted_models="30d"))
    assert versions(workspace) == [promoted, f"{promoted}-waiting"]
