import errno
from pathlib import Path

import polars as pl
import pytest

from edrisk.core.errors import Crash, EdriskError, GateStop
from edrisk.runner.begin import begin_night
from edrisk.runner.execute import complete, execute, finish
from edrisk.workspace.records import PUBLISHED, read_record
from tests.demo_site import LAST_NIGHT
from tests.runner import toys

pytestmark = pytest.mark.slow


def fail_renames_to(monkeypatch, part):
    replace = Path.replace

    def failing(self, target):
        if part in str(target):
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", failing)


def scored(workspace, *options):
    run = begin_night(workspace, "main", LAST_NIGHT, *options)
    execute(toys.SCORE, run, "main")
    return run


def test_a_night_whose_rename_failed_is_not_recorded_as_done(workspace, monkeypatch):
    before, run = toys.night(workspace), scored(workspace)
    fail_renames_to(monkeypatch, "score_date=")
    with pytest.raises(Crash):
        complete((toys.PUBLISH,), run, refreshes=False)
    record = read_record(workspace, run.id)
    assert (record.status, record.message[:16]) == ("failed", "The disk is full")
    assert not (run.record / PUBLISHED).exists()
    assert toys.publisher(workspace) == before.id


def test_a_failed_rename_can_be_retried(workspace, monkeypatch):
    run = scored(workspace)
    with monkeypatch.context() as patch:
        fail_renames_to(patch, "score_date=")
        with pytest.raises(Crash):
            execute(toys.PUBLISH, run, "main")
    complete((toys.PUBLISH,), run, refreshes=False)
    assert (toys.publisher(workspace), read_record(workspace, run.id).status) == (run.id, "done")


def test_the_rename_is_the_commit_even_if_its_mark_cannot_be_written(workspace, monkeypatch):
    with monkeypatch.context() as patch:
        fail_renames_to(patch, PUBLISHED)
        run = toys.night(workspace)
    assert toys.publisher(workspace) == run.id
    toys.night(workspace)
    assert (run.record / PUBLISHED).exists()
    assert read_record(workspace, run.id).status == "done"
    assert not run.folder.exists()


def test_a_stopped_night_cannot_be_published(workspace):
    run = scored(workspace)
    with pytest.raises(GateStop):
        execute(toys.STOP, run, "main")
    with pytest.raises(EdriskError, match="its stage stop did not pass"):
        execute(toys.PUBLISH, run, "main")
    finish(run, refreshes=False)
    assert (workspace.published("main"), read_record(workspace, run.id).status) == ({}, "stopped")


def test_a_slow_run_does_not_replace_a_later_one(workspace):
    slow = scored(workspace)
    later = toys.night(workspace)
    with pytest.raises(EdriskError, match="began later"):
        execute(toys.PUBLISH, slow, "main")
    assert toys.publisher(workspace) == later.id


def test_a_backfill_replaces_a_live_night_only_when_asked(workspace):
    live = toys.night(workspace)
    with pytest.raises(EdriskError, match="Only --replace"):
        toys.night(workspace, LAST_NIGHT, "backfill")
    assert toys.publisher(workspace) == live.id
    assert toys.night(workspace, LAST_NIGHT, "backfill", replaces=True).id == toys.publisher(workspace)
    assert (live.record / PUBLISHED).exists()


def test_a_damaged_file_is_mended_but_a_newer_format_is_left_alone(workspace):
    toys.night(workspace)
    path = workspace.published("main")[LAST_NIGHT]
    path.write_bytes(path.read_bytes()[:100])
    assert toys.night(workspace).id == toys.publisher(workspace)

    pl.read_parquet(path).write_parquet(path, metadata={"format_version": "99"})
    with pytest.raises(EdriskError, match="Upgrade edrisk"):
        toys.night(workspace)
