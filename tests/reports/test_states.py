"""Each state that a quality officer meets: what a phone's first screen says, and that nothing is cut off anywhere."""

import re
from datetime import timedelta

import polars as pl
import pytest

from edrisk.commands.monitor import monitor
from edrisk.core.errors import EdriskError
from edrisk.core.storage import write_json
from edrisk.monitoring.summary import Summary, write_summary
from edrisk.workspace import deliveries
from edrisk.workspace.ticks import health
from edrisk.workspace.versions import promotions
from edrisk.workspace.versions.card import Provisional
from tests.browser import open_page
from tests.demo_site import LAST_NIGHT
from tests.evaluation.cohorts import copy_model
from tests.reports.pages import Hospital, text_of
from tests.stored_runs import check, day

pytestmark = pytest.mark.slow
HOUR = timedelta(hours=1)
TRUSTED, WITH_CARE, OUT_OF_DATE = "can be trusted", "but with care", "Do not rely on today’s risks"
PATIENTS = {f"v{n}": 0.2 if n < 12 else 0.01 for n in range(73)}
NO_LABS = check("labs_feed") | {"remedy": "Set the source's `lag`."}


def shows(path, *, first=(), then=()):
    """`first` is on a phone's first screen, and `then` anywhere. All of it is on paper too."""
    page = open_page(path)
    assert (page["cut_off"], page["complaints"], page["requests"], page["live"]) == ([], [], [], [])
    assert [words for words in first if words not in page["opening"]] == [], page["opening"]
    assert [words for words in (*first, *then) if words not in page["printed"]] == [], page["printed"]
    assert not re.search("`|<code>", page["text"])
    assert [heading for heading in page["headings"] if "_" in heading] == []


@pytest.fixture
def with_model(workspace, monkeypatch):
    return Hospital(workspace, monkeypatch)


def test_a_missed_night_turns_the_page_at_the_next_monitoring(hospital):
    hospital.night(day(0), PATIENTS)
    front = hospital.front(day(0, hours=5))
    deadline = "can be trusted until Fri 2 Jan 2026, 03:00 UTC"
    shows(front, first=[TRUSTED, "Thu 1 Jan 2026, 02:00 UTC, and were 5 hours old", "Nothing.", deadline])

    hospital.at(day(1, hours=5))
    # The source is not there either, and the front page is written all the same.
    with pytest.raises(EdriskError, match=r"warehouse|model"):
        monitor(hospital.workspace.root, None)
    missed = "The run that was due on Fri 2 Jan 2026, 02:00 UTC has not come."
    shows(front, first=[OUT_OF_DATE, missed, "29 hours old"], then=["Assess patients as usual", "the data engineer"])
    assert TRUSTED not in text_of(front)

    hospital.night(day(1), PATIENTS, kind="backfill", after=6 * HOUR)
    shows(front, first=[WITH_CARE, "filled in afterwards"])
    shows(front.with_name("2026.html"), first=["on 1 of 2 days. Filled in later: 1 day."])


def test_a_stopped_latest_night_and_its_end(hospital):
    hospital.night(day(0), PATIENTS)
    page = hospital.night(day(1), status="stopped", checks=[NO_LABS], due=PATIENTS)
    cause = "Lab results are not arriving"
    shows(hospital.front(day(1)), first=[OUT_OF_DATE, cause, "24 hours old"], then=["See how many went unscored"])
    answers = ["No, not when this page was written", "73 patients", "Not yet.", "The laboratory and data engineer must"]
    shows(page, first=[f"{cause}, so this run gave no risks.", *answers], then=["Assess patients as usual"])

    hospital.night(day(2), PATIENTS | {"v0": None})
    fates = "Fewer than 10 had been resuscitated or had died by then. More than 63 were scored then."
    review = "The quality team should review the patients who were resuscitated or died without a risk."
    shows(page, first=["Yes. Risks came again on Sat 3 Jan 2026, 02:00 UTC, 24 hours later", fates], then=[review])
    assert TRUSTED in text_of(hospital.front(day(2)))


def test_a_waiver(hospital):
    waiver = {"by": "on-call", "reason": "Analyser <b>moved</b>", "until": "2026-01-03"}
    stored = waiver | {"checks": ["labs_feed"], "sites": ["main"], "since": day(0)}
    write_json(hospital.workspace.root / "waivers" / "given.json", stored)
    page = hospital.night(day(0), PATIENTS, checks=[NO_LABS | {"waiver": waiver}])
    shows(page, first=["73 patients, but use them with care", "on-call waived the check until Sat 3 Jan 2026"])
    standing = "A safety check is waived until Sat 3 Jan 2026"
    shows(hospital.front(day(0)), first=[WITH_CARE, "Lab results are not", standing], then=["Analyser <b>moved</b>"])
    assert standing in text_of(hospital.front(day(2, hours=21)))
    assert standing not in text_of(hospital.front(day(2, hours=22)))


def test_several_sites_of_which_one_has_failed_and_one_has_never_run(hospital):
    long = "St-Bartholomew-and-the-London-Chest-Unit"
    hospital.configure(f'[sources.{long}]\nlocation = "warehouse"\n[sources.west]\nlocation = "warehouse"')
    hospital.night(day(0), PATIENTS, site=long)
    hospital.night(day(1), PATIENTS)
    page = hospital.night(day(1), site=long, status="failed")
    verdicts = [f"{OUT_OF_DATE} at {long}: newer ones should have come.", "main can be trusted", "west no risks yet"]
    shows(hospital.front(day(1)), first=verdicts)
    shows(page, first=["technical fault", "Everyone in the department.", "the run before it scored about 70"])


def test_a_failed_delivery(hospital):
    hospital.configure('[deliver.pager]\nlocation = "https://pager.invalid/hook"\nsecret_env = "HOOK_SECRET"')
    status = deliveries.Status(behind_since=day(0), reason="It answered 503.", n_messages=3, blocked_by="0a" * 16)
    deliveries.write_status(hospital.workspace, "pager", status)
    hospital.night(day(0), PATIENTS)
    first = [WITH_CARE, "Alerts are not reaching “pager”", "Yes. Alerts are not reaching"]
    shows(hospital.front(day(0)), first=first, then=["The ward is not being alerted", "It answered 503."])


def test_a_watcher_that_works_stops_and_stalls(hospital):
    def tick(**changes):
        word = {"as_of": day(0, 6), "finished_at": day(0, 6), "status": "published", "every_seconds": 300}
        health.write(hospital.workspace, "main", health.Health(**word | changes))

    hospital.night(day(0), PATIENTS)
    tick()
    text = text_of(hospital.front(day(0, 6)))
    assert all(each in text for each in (TRUSTED, "from Thu 1 Jan 2026, 08:00", "Not after Thu 1 Jan 2026, 08:25"))
    shows(hospital.front(day(0, 6.2)), first=[OUT_OF_DATE, "Scoring every 5 minutes has stalled", "12 minutes old"])
    tick(status="stopped", failed_checks="new_item, observations_feed")
    assert "Vital signs are not arriving, so they will not be updated" in text_of(hospital.front(day(0, 6)))
    tick(has_ended=True)
    assert TRUSTED in text_of(hospital.front(day(0, 9)))


def test_a_model_that_waits_for_approval_and_is_provisional(with_model):
    workspace, version = with_model.workspace, "99990101T000000Z-00000000"
    with_model.night(LAST_NIGHT, PATIENTS)
    assert "Yes. No person has approved the model in use." in text_of(with_model.front(LAST_NIGHT))
    copy_model(workspace, version, provisional=Provisional(**dict.fromkeys(Provisional.model_fields, 1)))
    first = [TRUSTED, "Yes. A new model is waiting for approval."]
    shows(with_model.front(LAST_NIGHT), first=first, then=["the present model stays in use", "No person approved it."])

    promotions.promote(workspace, version, "A trial", by="clinical lead")
    visits = {"visit_id": ["a"], "risk": [0.01], "model_version": [version]}
    with_model.night(LAST_NIGHT + HOUR, pl.DataFrame(visits))
    first = [WITH_CARE, "trust the order of patients more", "The model in use is provisional."]
    shows(with_model.front(LAST_NIGHT + HOUR), first=first, then=["was approved by clinical lead"])


def test_a_retrain_verdict_stands_until_its_model_is_replaced(with_model):
    workspace = with_model.workspace
    reason = "The risks of departed patients are too low: they had 2.00 times the predicted events."
    judged = {"model_version": promotions.in_service(workspace)[-1], "has_enough_events": True}
    write_summary(workspace, "main", Summary(as_of=LAST_NIGHT, reasons=[reason], **judged))
    with_model.night(LAST_NIGHT, PATIENTS)
    front = with_model.front(LAST_NIGHT)
    shows(front, first=[WITH_CARE, "The risks of departed patients are too low.", "Yes. The model needs retraining."])

    promotions.promote(workspace, copy_model(workspace, "99990101T000000Z-00000000").version, "Better", by="lead")
    assert re.search(f"{TRUSTED}.*has been replaced, and the new one", text_of(with_model.front(LAST_NIGHT)))
