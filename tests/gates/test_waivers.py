from datetime import timedelta

import pytest

from edrisk.core.errors import EdriskError
from edrisk.gates.waivers import grant, in_force
from edrisk.runner.begin import begin_history, begin_night
from tests.demo_site import LAST_NIGHT
from tests.gates import faults

pytestmark = pytest.mark.slow


def night(workspace, days=0):
    return begin_night(workspace, "main", LAST_NIGHT + timedelta(days=days))


def test_a_waived_check_is_recorded_and_the_night_published(site):
    site.suffer(faults.drop(faults.LABS))
    stop, failed = site.night(["labs_feed"], by="The night operator", until="2026-03-02")
    assert stop is None
    assert LAST_NIGHT in site.workspace.published("main")
    waiver = {"by": "The night operator", "reason": "The lab confirms it.", "until": "2026-03-02"}
    assert failed["labs_feed"]["waiver"] == waiver


def test_a_waiver_covers_no_other_check(site):
    site.suffer(faults.together(faults.drop(faults.LABS), faults.drop(faults.VITALS)))
    stop, _ = site.night(["labs_feed"])
    assert "observations_feed" in stop
    assert "labs_feed" not in stop


def test_a_waiver_holds_for_its_run_or_through_its_last_day(workspace):
    run = night(workspace)
    grant(run, ["no_visits"], "Closed.")
    assert list(in_force(run)) == ["no_visits"]
    grant(night(workspace), ["labs_feed"], "Down.", until="2026-03-03")
    covered = {days: list(in_force(night(workspace, days))) for days in (-1, 0, 2, 3)}
    assert covered == {-1: [], 0: ["labs_feed"], 2: ["labs_feed"], 3: []}


def test_a_waiver_stays_with_its_site(workspace):
    grant(night(workspace), ["labs_feed"], "Down.", until="2026-03-03")
    other = night(workspace)
    other.plan.sites[0] = "north"
    assert in_force(other) == {}


def test_faulty_waivers_are_refused_and_leave_nothing(workspace):
    run, training = night(workspace), begin_history(workspace, LAST_NIGHT)
    for target, checks, reason, until, words in [
        (run, ["lab_feed"], "Down.", None, "Did you mean labs_feed"),
        (run, ["history_rejects"], "Down.", None, "no check 'history_rejects'"),
        (run, ["labs_feed"], " ", None, "needs a reason"),
        (run, ["labs_feed"], "x" * 1001, None, "at most 1,000"),
        (run, ["one_score_each"], "Down.", None, "cannot be waived"),
        (run, ["labs_feed", "risk_in_range"], "Down.", None, "cannot be waived"),
        (run, ["labs_feed"], "Down.", "Monday", "is not a date"),
        (run, ["labs_feed"], "Down.", "2026-02-28", "must lie between"),
        (run, ["labs_feed"], "Down.", "2099-01-01", "must lie between"),
        (run, [], "Down.", "2026-03-03", "needs a check"),
        (training, ["history_rejects"], "Known.", "2026-03-03", "that training only"),
    ]:
        with pytest.raises(EdriskError, match=words):
            grant(target, checks, reason, until=until)
        assert in_force(target) == {}
