"""Delivery as the commands and the watcher do it."""

import shutil
import subprocess
import sys
from contextlib import closing
from datetime import timedelta
from queue import Queue
from threading import Thread

import psutil
import pytest

from edrisk.commands.check.destinations import check_destinations
from edrisk.commands.health import health
from edrisk.delivery import outbox
from edrisk.runner import courier, couriers
from edrisk.runtime import clock
from edrisk.workspace import alerts, locks, published
from edrisk.workspace.deliveries import read_status
from edrisk.workspace.ticks.health import Health, read, write
from tests.delivery.receiver import Receiver
from tests.delivery.ward import add_destination, assert_equals_the_views, deliver, edit_settings, front_page, rows, run
from tests.demo_site import LAST_NIGHT
from tests.drills.stack import REPOSITORY
from tests.stored_runs import day
from tests.watch.ticks import STEP, at, has_ended, night, supply, tick, until, watching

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


def leave_word(workspace, number, intervals_ago, **more):
    """As a watcher does after that tick."""
    finished_at = clock.now() - intervals_ago * STEP
    word = Health(as_of=at(number), status="published", finished_at=finished_at, every_seconds=STEP.seconds, **more)
    write(workspace, "main", word)


def test_any_delivery_tells_once_that_ticks_have_ceased_and_only_a_tick_recovers(workspace, receiver):
    def told():
        deliver(workspace)
        return [message["type"].removeprefix("site.") for message in receiver.taken]

    add_destination(workspace, "pager", receiver.url)
    tick(workspace, 0, {"a": 0.01})
    leave_word(workspace, 0, 2)
    assert told() == []
    leave_word(workspace, 0, 3, has_ended=True)
    assert told() == []
    leave_word(workspace, 0, 3)
    assert told() == told() == ["stopped"]
    assert "going stale" in receiver.taken[0]["reason"]
    night(workspace, 3, {"a": 0.01})
    assert told() == ["stopped"]
    # The tick has published, and its watcher has yet to say so.
    tick(workspace, 4)
    assert told() == ["stopped", "recovered"]
    tick(workspace, 5, "down")
    leave_word(workspace, 5, 3)
    assert told() == ["stopped", "recovered", "stopped"]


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


def test_settings_that_are_older_than_a_queue_do_not_drop_it(ward, receiver):
    earlier = ward.settings()
    add_destination(ward, "pager", receiver.url)
    run(ward, day(0), {"a": 0.5})
    outbox.enrol(ward, earlier)
    assert deliver(ward) == {}
    assert [message["type"] for message in receiver.taken] == ["alert.opened"]


def test_a_typing_error_in_the_settings_reaches_the_pager_and_the_front_page(workspace, receiver):
    add_destination(workspace, "pager", receiver.url)
    supply(workspace, {"a": 0.01})
    with watching(workspace):
        until(lambda: read(workspace, "main") and read_status(workspace, "pager"))
        edit_settings(workspace, "[deliver.pager]", "[deliver.pager")
        assert "not valid TOML" in until(lambda: receiver.taken)[0]["reason"]
        until(lambda: "not valid TOML" in front_page(workspace))


def test_a_frozen_courier_is_shown_and_replaced_without_a_tick(ward, receiver, monkeypatch):
    add_destination(ward, "pager", receiver.url)
    run(ward, day(0), {"a": 0.5})
    others, destinations, kept = set(psutil.Process().children()), ward.settings().deliver, couriers.Couriers(ward)
    kept.wake(destinations)
    try:
        (frozen,) = set(psutil.Process().children()) - others
        frozen.suspend()
        monkeypatch.setattr(couriers, "_BETWEEN_STARTS", 0)
        with monkeypatch.context() as later:
            later.setattr(couriers, "_LONGEST_SILENCE", -3600)
            kept.tend(destinations)
        assert "froze" in read_status(ward, "pager").reason
        until(lambda: not read_status(ward, "pager").behind_since)
        assert [message["type"] for message in receiver.taken] == ["alert.opened"]
    finally:
        kept.close(0)


def test_a_courier_shows_why_it_cannot_deliver_and_tries_a_database_again_unasked(ward, sqlite, monkeypatch):
    add_destination(ward, "bi", sqlite, "timeout_seconds = 1")
    run(ward, day(0), {"a": 0.5})
    lines = Queue()
    monkeypatch.setattr(sys, "stdin", iter(lines.get, None))
    monkeypatch.setattr(courier, "_LOOK_AGAIN_SECONDS", 0.05)
    monkeypatch.setattr(courier.gc, "freeze", lambda: None)
    serving = Thread(target=courier.serve, args=(ward.root, "bi", False))
    try:
        with locks.lock(ward, "deliver.bi"):
            serving.start()
            lines.put("")
            assert "Another delivery" in until(lambda: read_status(ward, "bi")).reason
        until(lambda: not read_status(ward, "bi").behind_since)
        assert rows(sqlite, "SELECT risk FROM edrisk_current_risks") == [(0.5,)]
    finally:
        lines.put(courier.GOODBYE)
        serving.join()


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
def test_the_pager_hears_of_a_source_that_hangs_and_of_a_watcher_that_is_killed(workspace, receiver):
    def reason(number):
        return until(lambda: receiver.messages[number:])[0]["reason"]

    add_destination(workspace, "pager", receiver.url)
    # An earlier watcher was killed with its couriers.
    tick(workspace, 0, {"a": 0.01})
    leave_word(workspace, 0, 3)
    program = "import sys; from tests.watch.ticks import *; from edrisk.workspace.folder import Workspace; "
    program += "Watcher(STAGES, Workspace(sys.argv[1]), every=timedelta(seconds=1)).watch()"
    with subprocess.Popen([sys.executable, "-c", program, workspace.root], cwd=REPOSITORY) as watcher:
        try:
            assert "stalled" in reason(0)
            assert reason(1) is None
            (first,) = psutil.Process(watcher.pid).children()
            first.kill()
            until(lambda: set(psutil.Process(watcher.pid).children()) - {first})

            supply(workspace, "hung")
            until(lambda: clock.now() - read(workspace, "main").finished_at > timedelta(seconds=4))
            # A minute passes.
            word = read(workspace, "main")
            write(workspace, "main", word.model_copy(update={"finished_at": word.finished_at - timedelta(minutes=1)}))
            assert "stalled" in reason(2)
            supply(workspace, {"a": 0.01})
            assert reason(3) is None
            (last,) = psutil.Process(watcher.pid).children()
        finally:
            watcher.kill()
    assert "was killed" in reason(4)
    until(lambda: has_ended(last.pid))
    assert not read(workspace, "main").verdict("UTC", clock.now())[0]
    assert "The watcher was killed" in front_page(workspace)
    assert len(receiver.messages) == 5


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
