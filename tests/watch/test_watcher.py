import logging
import os
import signal
import socket
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from edrisk.analysts.query import query
from edrisk.commands.health import health
from edrisk.commands.watch import watch
from edrisk.core.errors import Busy, EdriskError
from edrisk.core.storage import read_json
from edrisk.runner import begin
from edrisk.runner.watcher import Watcher
from edrisk.runtime import clock
from edrisk.workspace import published
from edrisk.workspace.alerts.folding import Folding
from edrisk.workspace.ticks.health import Health
from tests.demo_site import LAST_NIGHT
from tests.runner.toys import configure
from tests.watch.ticks import STAGES, STEP, at, supply, until, watching

pytestmark = pytest.mark.slow


def last_word(workspace, site="main"):
    path = workspace.ticks / "health" / f"{site}.json"
    return read_json(path) if path.exists() else {}


def comes_to(workspace, status, words="", site="main"):
    until(lambda: (word := last_word(workspace, site)).get("status") == status and words in (word["message"] or ""))


def is_healthy(workspace):
    try:
        health(workspace.root)
    except SystemExit:
        return False
    return True


def test_it_outlives_an_outage_a_stop_and_broken_settings(workspace):
    supply(workspace, "down")
    assert not is_healthy(workspace)
    with watching(workspace):
        comes_to(workspace, "failed", "refuses connections")
        assert not is_healthy(workspace)
        with pytest.raises(Busy, match="Another `edrisk watch` is watching the site main"):
            Watcher(STAGES, workspace).watch()
        supply(workspace, "faulty")
        comes_to(workspace, "stopped")
        settings = workspace.config.read_text()
        configure(workspace, "[nonesuch]")
        comes_to(workspace, "failed", "nonesuch: unknown key")
        supply(workspace, {"a": 0.1})
        workspace.config.write_text(settings)
        comes_to(workspace, "published")
        assert is_healthy(workspace)
        until(lambda: "Watching is healthy" in (workspace.reports / "index.html").read_text())
    assert not is_healthy(workspace)
    assert query(workspace, "SELECT risk, run_kind FROM current_risks").rows() == [(0.1, "live")]
    assert "was switched off, and no nightly run has taken over" in (workspace.reports / "index.html").read_text()
    assert not list(workspace.staging.iterdir())


def test_a_source_that_hangs_holds_up_no_other_site_and_is_given_up(workspace, monkeypatch):
    configure(workspace, '[sources.other]\nlocation = "warehouse"')
    model_for = begin.model_for
    monkeypatch.setattr(begin, "model_for", lambda place, settings, _, as_of: model_for(place, settings, "main", as_of))
    supply(workspace, "hung")
    supply(workspace, {"a": 0.1}, "other")
    with watching(workspace) as running:
        until(lambda: len(list(published.tables(workspace, "other"))) >= 2)
        assert not last_word(workspace)
        assert len(list(workspace.staging.glob("*-main-*"))) == 1
        hung = running.sites["main"]
        thread, as_of = hung.thread, hung.tick.as_of
        hung.began -= 3600
        comes_to(workspace, "failed", "gave no answer within 30m")
        supply(workspace, {"a": 0.2})
        comes_to(workspace, "published")
        thread.join()
    assert next(published.tables(workspace, "main"))[0] > as_of
    assert not list(workspace.staging.iterdir())


def test_as_ofs_are_round_less_the_lag_and_follow_the_setting(workspace, monkeypatch):
    workspace.config.write_text('[sources.main]\nlocation = "warehouse"\nlag = "2m"\n[watch]\nevery = "15m"')
    monkeypatch.setattr(clock, "now", lambda: LAST_NIGHT + timedelta(minutes=29, seconds=7))
    assert Watcher(STAGES, workspace)._next_as_of(None) == LAST_NIGHT + timedelta(minutes=13)
    assert Watcher(STAGES, workspace, every=STEP)._next_as_of(None) == LAST_NIGHT + timedelta(minutes=23)


def test_a_replay_is_a_backfill_logs_a_line_a_tick_and_says_nothing_of_health(workspace, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("edrisk"), "propagate", True)
    caplog.set_level(logging.INFO, "edrisk")
    supply(workspace, {"a": 0.1})
    Watcher(STAGES, workspace, replay=(at(0), at(2))).watch()
    assert query(workspace, "SELECT as_of, run_kind FROM risk_scores ORDER BY 1").rows() == [
        (at(number), "backfill") for number in range(3)
    ]
    assert [record.message.partition(" (")[0] for record in caplog.records if record.name == "edrisk.watch"] == [
        f"main 2026-03-01 02:{minutes}:00 UTC" for minutes in ("00", "05", "10")
    ]
    assert not last_word(workspace)


def test_watching_with_bands_that_were_cut_for_nights_is_warned_of(workspace, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("edrisk"), "propagate", True)
    monkeypatch.setattr(Watcher, "watch", lambda _: True)
    watch(workspace.root)
    assert "were cut for one run a night" in caplog.text


def test_a_tick_whose_alerts_cannot_be_stored_is_unhealthy(workspace, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    supply(workspace, {"a": 0.1})
    with watching(workspace):
        until(lambda: is_healthy(workspace))
        monkeypatch.setattr(Folding, "_save", refuse)
        until(lambda: not is_healthy(workspace))
        assert not last_word(workspace)["has_raised_alerts"]
        monkeypatch.undo()
        until(lambda: is_healthy(workspace))


def test_a_tick_that_is_too_old_is_unhealthy():
    word = Health(as_of=at(0), status="published", finished_at=at(0), every_seconds=300)
    assert word.verdict("UTC", at(2))[0]
    assert word.verdict("UTC", at(3)) == (
        False,
        "Watching has stalled: nothing has come since the tick of 2026-03-01 02:00 UTC.",
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"every": "0s"}, "not an interval"),
        ({"every": "2d"}, "not an interval"),
        ({"every": "soon"}, "not an interval"),
        ({"sites": ["east"]}, r"no \[sources.east\]"),
        ({"first": "2026-02-01T00:00"}, "both --from and --to"),
        ({"first": "2026-02-02", "last": "2026-02-01"}, "is after --to"),
        ({"first": "2026-02-02", "last": "2999-01-01"}, "has not come yet"),
        ({"first": "2001-01-01", "last": "2026-02-01"}, "model"),
    ],
)
def test_wrong_options_are_refused_and_leave_nothing(trained, options, words):
    with pytest.raises(EdriskError, match=words):
        watch(trained.root, **options)
    assert not trained.ticks.exists()


@pytest.mark.drill
@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 0), (signal.SIGINT, 130)])
def test_a_signal_ends_the_real_command_cleanly(workspace, cli, number, code):
    # The lag brings the present to where the warehouse ends.
    lag = (clock.now() - LAST_NIGHT) // timedelta(minutes=1)
    workspace.config.write_text(f'[sources.main]\nlocation = "warehouse"\nlag = "{lag}m"')
    command = [Path(sys.executable).with_name("edrisk"), "watch", "-w", workspace.root, "--every", "12h"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ) as process:
        try:
            comes_to(workspace, "published")
            assert "Watching is healthy" in cli("health", "-w", workspace.root).stdout
            process.send_signal(number)
            assert process.wait(60) == code
        finally:
            process.kill()
        assert "Traceback" not in process.stderr.read()
    assert "was ended" in cli("health", "-w", workspace.root, code=1).stdout
    assert query(workspace, "SELECT DISTINCT status FROM runs WHERE is_tick").rows() == [("published",)]
    assert not list(workspace.staging.iterdir())


@pytest.mark.drill
def test_sigterm_does_not_wait_for_a_database_that_never_answers(workspace):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        location = f"postgresql://reader@127.0.0.1:{silent.getsockname()[1]}/warehouse?connect_timeout=600"
        workspace.config.write_text(f'[sources.main]\nlocation = "{location}"')
        silent.settimeout(120)
        with subprocess.Popen([Path(sys.executable).with_name("edrisk"), "watch", "-w", workspace.root]) as process:
            try:
                with silent.accept()[0]:
                    process.terminate()
                    assert process.wait(60) == 0
            finally:
                process.kill()
    assert not list(workspace.staging.iterdir())
