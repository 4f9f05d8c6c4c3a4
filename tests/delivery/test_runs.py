"""Delivery as the commands and the watcher do it."""

import shutil
from contextlib import closing
from datetime import timedelta

import pytest

from edrisk.commands.check.destinations import check_destinations
from edrisk.commands.health import health
from edrisk.workspace import alerts, published
from tests.delivery.receiver import Receiver
from tests.delivery.ward import add_destination, assert_equals_the_views, deliver, edit_settings, front_page, rows, run
from tests.demo_site import LAST_NIGHT
from tests.stored_runs import day
from tests.watch.ticks import night, supply, tick, until, watching

pytestmark = pytest.mark.slow


def test_ticks_and_a_night_in_place_of_one_arrive_and_repeated_stops_are_one_message(workspace, sqlite, receiver):
    add_destination(workspace, "bi", sqlite)
    add_destination(workspace, "pager", receiver.url)
    tick(workspace, 0, {"a": 0.01})
    tick(workspace, 1, {"a": 0.02, "b": 0.02})
    deliver(workspace)
    night(workspace, 1, {"a": 0.03})
    for number, source in enumerate(["down", "down", "faulty", "faulty", {"a": 0.04}, {}], 2):
        tick(workspace, number, source)
    assert deliver(workspace) == {}
    assert_equals_the_views(workspace, sqlite)
    assert rows(sqlite, "SELECT risk FROM edrisk_risk_scores ORDER BY as_of") == [(0.01,), (0.03,), (0.04,)]
    assert [message["reason"] for message in receiver.taken] == [
        "The warehouse refuses connections.",
        "The lab feed is empty.",
        None,
    ]


def test_alerts_that_cannot_be_stored_leave_every_destination_behind_and_fail_the_health_check(ward, receiver, capsys):
    add_destination(ward, "pager", receiver.url)
    run(ward, day(0), {"a": 0.01})
    shutil.rmtree(notices := ward.alerts / "north" / "notices", ignore_errors=True)
    notices.write_text("in the way")
    run(ward, day(1), {"a": 0.5})
    assert not alerts.have_reached(ward, "north", day(1))
    assert "could not be stored" in deliver(ward)["pager"]
    with pytest.raises(SystemExit):
        health(ward.root)
    assert "The destination pager is behind" in capsys.readouterr().out

    notices.unlink()
    assert deliver(ward) == {}
    assert alerts.have_reached(ward, "north", day(1))
    assert [message["type"] for message in receiver.taken] == ["alert.opened"]


def test_check_tries_every_destination_and_sends_nothing(ward, sqlite, receiver, capsys):
    add_destination(ward, "lost", "sqlite:///no/such/folder.db")
    add_destination(ward, "bi", sqlite)
    add_destination(ward, "pager", receiver.url)
    assert list(check_destinations(ward)) == ["[deliver.lost]"]
    assert "Nothing was sent" in capsys.readouterr().out
    assert (receiver.posts, rows(sqlite, "SELECT * FROM edrisk_site_status")) == ([], [])


@pytest.mark.drill
def test_the_watcher_delivers_and_ticks_on_while_a_destination_hangs(workspace, sqlite, receiver):
    with closing(Receiver()) as hanging:
        hanging.answer = lambda _: None
        add_destination(workspace, "hanging", hanging.url, "timeout_seconds = 600")
        add_destination(workspace, "pager", receiver.url)
        add_destination(workspace, "bi", sqlite)
        deliver(workspace)
        supply(workspace, "down")
        with watching(workspace):
            until(lambda: hanging.posts)
            supply(workspace, {"a": 0.1})
            until(lambda: len(list(published.tables(workspace, "main"))) >= 3)
            until(lambda: rows(sqlite, "SELECT risk FROM edrisk_current_risks") == [(0.1,)])
            until(lambda: len(receiver.taken) == 2)
        assert len(hanging.posts) == 1
    assert "The destination hanging is behind" in front_page(workspace)
    deliver(workspace, names=["pager"])
    assert [message["type"] for message in receiver.taken] == ["site.stopped", "site.recovered", "site.stopped"]
    assert receiver.taken[-1]["reason"].startswith("Watching was ended")


@pytest.mark.drill
@pytest.mark.by_hand
def test_the_commands_keep_their_exit_codes_while_a_destination_is_down(workspace, cli, sqlite, receiver):
    add_destination(workspace, "bi", sqlite)
    add_destination(workspace, "pager", receiver.url)
    receiver.answer = lambda _: 500
    here = ["-w", workspace.root]
    assert "[deliver.pager] is behind" in cli("run", *here, "--as-of", LAST_NIGHT.isoformat()).stderr
    assert "The destination pager is behind" in front_page(workspace)
    cli("backfill", *here, "--from", "2026-02-20", "--to", "2026-02-20")
    assert rows(sqlite, "SELECT count(DISTINCT as_of) FROM edrisk_risk_scores") == [(2,)]
    cli("run", *here, "--as-of", (LAST_NIGHT + timedelta(days=3)).isoformat(), code=3)
    assert rows(sqlite, "SELECT last_run_status FROM edrisk_site_status") == [("stopped",)]
    assert cli("deliver", *here, code=4).stdout == "bi is up to date.\n"

    receiver.answer = lambda _: 200
    cli("deliver", *here)
    assert "is behind" not in front_page(workspace)
    assert_equals_the_views(workspace, sqlite)
    *notices, stop = receiver.taken
    assert notices
    assert [message["id"] for message in notices] == alerts.notices(workspace, "main")["notice_id"].to_list()
    assert stop["type"] == "site.stopped"

    edit_settings(workspace, "reporting.db", "gone/reporting.db")
    assert "[deliver.bi]: Connecting failed" in cli("check", *here, "--as-of", LAST_NIGHT.isoformat(), code=2).stderr
