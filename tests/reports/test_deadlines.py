from datetime import datetime

import pytest

from edrisk.commands.monitor import monitor
from edrisk.core.errors import EdriskError
from edrisk.reports.deadlines import next_run
from edrisk.settings.config import Settings
from tests.reports.pages import text_of
from tests.stored_runs import day

READINESS = {"readiness": {"query": "SELECT true", "deadline": "4h"}}


def at(text):
    return datetime.fromisoformat(f"2026-{text}Z")


@pytest.mark.parametrize(
    ("settings", "as_ofs", "overdue_after"),
    [
        ({}, ["03-01T02:00"], "03-02T03:00"),
        # A run by hand does not excuse the next night.
        ({}, ["03-01T02:00", "03-01T15:00"], "03-02T03:00"),
        # The site's own cron, of which the settings know nothing; also after a missed night.
        ({}, ["02-28T08:30", "03-01T08:30"], "03-02T09:30"),
        ({}, ["02-27T08:30", "03-01T08:30"], "03-02T09:30"),
        ({"source": {"lag": "3h"}}, ["02-28T23:00"], "03-02T03:00"),
        ({"source": READINESS}, ["03-01T02:00"], "03-02T07:00"),
        ({"schedule": {"nightly": "0 */6 * * *"}}, ["03-01T06:00"], "03-01T13:00"),
        ({"schedule": {"nightly": "0 2 * * 1-5"}}, ["03-06T02:00"], "03-09T03:00"),
        ({"schedule": {"nightly": "99 2 * * *"}}, ["03-01T02:00"], "03-02T03:00"),
        ({"schedule": {"nightly_assets": ["loaded"]}}, ["03-01T04:10"], "03-02T07:10"),
        # Berlin skips 02:00 on 29 March, and has it twice on 25 October.
        ({"timezone": "Europe/Berlin"}, ["03-28T01:00"], "03-29T02:00"),
        ({"timezone": "Europe/Berlin"}, ["10-25T00:00"], "10-26T02:00"),
    ],
)
def test_when_the_next_run_is_overdue(settings, as_ofs, overdue_after):
    others = {name: value for name, value in settings.items() if name != "source"}
    settings = Settings(sources={"main": {"location": "warehouse", **settings.get("source", {})}}, **others)
    as_ofs, limit = list(map(at, as_ofs)), at(overdue_after)
    in_time, late = (next_run(settings, "main", as_ofs, limit.replace(second=second)) for second in (0, 1))
    assert (in_time.after, in_time.missed, late.missed) == (limit, None, in_time.due)
    assert late.after > limit


def test_neither_a_run_dated_in_the_future_nor_faulty_settings_keep_the_page_green(hospital):
    hospital.night(day(0))
    hospital.night(day(300), after=day(0, 1) - day(300))
    front = hospital.front(day(0, 1))
    assert "They are dated in the future" in text_of(front)
    hospital.configure("[nonesuch]")
    hospital.at(day(1, 5))
    with pytest.raises(EdriskError, match="nonesuch"):
        monitor(hospital.workspace.root, None)
    assert "The run that was due on Fri 2 Jan 2026, 02:00 UTC has not come." in text_of(front)
