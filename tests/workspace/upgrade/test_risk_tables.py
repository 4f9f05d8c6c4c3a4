"""The readers of docs/how-to/query.md see one whole table, wherever the upgrade is killed."""

import itertools
import os
import shutil
import tarfile
from datetime import timedelta
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from edrisk.analysts.query import query
from edrisk.workspace.folder import Workspace
from edrisk.workspace.upgrade.risk_tables import upgrade_once, upgrade_risk_tables
from tests.stored.make import ARCHIVE

NEW = ["red_flag", "data_warning"]


class Killed(BaseException):
    pass


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The stored night of release 0.1.0, and two more like it."""
    root = tmp_path_factory.mktemp("released")
    with tarfile.open(ARCHIVE.with_name("workspace-0.1.0.tar.xz")) as stored:
        wanted = [each for each in stored if each.name.startswith(("./risk/", "./edrisk.toml"))]
        stored.extractall(root, wanted, filter="data")
    workspace = Workspace(root)
    ((as_of, path),) = workspace.published("main").items()
    for days in (1, 2):
        other = workspace.risk_file("main", as_of - timedelta(days), "UTC")
        other.parent.mkdir()
        shutil.copyfile(path, other)
    return workspace


def as_each_reader_sees(workspace):
    folder = workspace.risk_scores
    tables = [
        duckdb.sql(f"FROM '{folder}/*/*.parquet'").pl(),
        pl.read_parquet(folder),
        pl.from_pandas(pd.read_parquet(folder)),
        query(workspace, "FROM risk_scores"),
    ]
    return [table.select("visit_id", "risk", "risk_band").sort(pl.all()) for table in tables]


@pytest.mark.drill
def test_a_kill_at_any_step_leaves_every_reader_working(released, tmp_path, monkeypatch):
    expected = as_each_reader_sees(released)[0]
    for last_step in itertools.count():
        workspace, steps = Workspace(shutil.copytree(released.root, tmp_path / str(last_step))), itertools.count()

        def dying(function, steps=steps, last_step=last_step):
            # Once dead, the process cleans nothing up either.
            def step(*arguments, **options):
                if next(steps) >= last_step:
                    raise Killed
                return function(*arguments, **options)

            return step

        with monkeypatch.context() as patch:
            for name in ("replace", "symlink", "rmdir"):
                patch.setattr(os, name, dying(getattr(os, name)))
            patch.setattr(os, "sync", dying(lambda: None))
            try:
                upgrade_once(workspace)
                break
            except Killed:
                pass
        for seen in as_each_reader_sees(workspace):
            assert_frame_equal(seen, expected)
        upgrade_once(workspace)
        assert_frame_equal(pl.read_parquet(workspace.risk_scores).select(expected.columns).sort(pl.all()), expected)
        assert all(set(NEW) < set(pl.read_parquet_schema(path)) for path in workspace.published("main").values())
        assert not any(map(Path.is_symlink, workspace.root.rglob("*")))
        assert not workspace.upgrade_in_progress.exists()
    assert last_step > 15


def test_nothing_but_the_new_columns_changes(released, tmp_path):
    workspace = Workspace(shutil.copytree(released.root, tmp_path / "copy"))
    assert (upgrade_risk_tables(workspace), upgrade_risk_tables(workspace)) == (3, 0)
    for before, after in zip(*(sorted(each.published("main").values()) for each in (released, workspace)), strict=True):
        assert_frame_equal(pl.read_parquet(after).drop(NEW), pl.read_parquet(before))
        for key in ("run_id", "run_kind", "started_at"):
            assert pl.read_parquet_metadata(after)[key] == pl.read_parquet_metadata(before)[key]


def test_a_damaged_night_is_named_and_upgraded_once_it_is_restored(released, tmp_path, caplog):
    workspace = Workspace(shutil.copytree(released.root, tmp_path / "copy"))
    path = min(workspace.published("main").values())
    whole = path.read_bytes()
    path.write_bytes(whole[:100])
    upgrade_once(workspace)
    assert f"{path} cannot be read" in caplog.text
    path.write_bytes(whole)
    upgrade_once(workspace)
    assert pl.read_parquet(workspace.risk_scores)["red_flag"].null_count() == 3 * len(pl.read_parquet(path))
