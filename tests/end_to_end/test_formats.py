"""The same rows give the same risks and the same training snapshots, however they are stored."""

import shutil
from datetime import timedelta

import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from edrisk.synthetic import warehouse
from edrisk.workspace.folder import Workspace
from tests.demo_site import LAST_NIGHT
from tests.pipeline import assert_same_scores, night, patients_since, point_at, training_snapshots
from tests.servers import load_table

pytestmark = pytest.mark.slow
TIME_SPELLINGS = {
    "emg_visit": "%d.%m.%Y %H:%M:%S",
    "lab_master": "%Y/%m/%d %H:%M:%S",
    "lab_result": "%d-%b-%Y %I:%M:%S %p",
    "emg_order": "%Y年%m月%d日 %H:%M:%S",
    "emg_observation": "%FT%T%:z",
}


def save_untidy_csv(name, rows, folder):
    times = pl.col(pl.Datetime).dt.replace_time_zone("UTC")
    times = times.dt.convert_time_zone("Asia/Kolkata") if "%:z" in TIME_SPELLINGS[name] else times
    rows = rows.with_columns(times.dt.to_string(TIME_SPELLINGS[name]), pl.col("^value$").str.replace(r"\.(\d)", ",$1"))
    rows = rows.sample(fraction=1, shuffle=True, seed=0).rename(lambda column: f" {column.replace('_', ' ').title()}")
    header, first, *lines = rows.write_csv(separator=";").splitlines()
    empty = ";" * (rows.width - 1)
    text = "\r\n".join([f"Export of {name}, page 1", "", header, first, empty, "", *lines, empty, ""])
    (folder / f"{name.upper()}.csv").write_bytes(text.encode("utf-8-sig"))


def save_excel(name, rows, folder):
    with xlsxwriter.Workbook(
        folder / f"{name}.xlsx", {"strings_to_numbers": True, "strings_to_formulas": False}
    ) as book:
        rows.write_excel(book, position="A3")
        book.worksheets()[0].write("A1", f"Export of {name}")


@pytest.fixture(scope="module")
def tables():
    return patients_since(LAST_NIGHT - timedelta(days=2))


@pytest.fixture(scope="module")
def as_parquet(tables, trained, tmp_path_factory):
    workspace = Workspace(shutil.copytree(trained.root, tmp_path_factory.mktemp("parquet") / "workspace"))
    warehouse.write(tables, workspace.root / "recent")
    point_at(workspace, "recent")
    scores, snapshots = night(workspace, LAST_NIGHT), training_snapshots(workspace, LAST_NIGHT + timedelta(days=5))
    assert scores.risks["risk"].n_unique() > 20
    assert len(snapshots[0]) > 100
    return scores, snapshots


@pytest.mark.parametrize("form", ["csv", "excel", "sqlite", "postgres", "mariadb"])
def test_every_format_agrees_with_parquet(form, tables, as_parquet, workspace, tmp_path, request):
    if form in ("csv", "excel"):
        location = tmp_path
        for name, rows in tables.items():
            (save_untidy_csv if form == "csv" else save_excel)(name, rows, location)
    else:
        location = f"sqlite:///{tmp_path}/site.db" if form == "sqlite" else request.getfixturevalue(form)
        for name, rows in tables.items():
            load_table(name, rows, location)
    point_at(workspace, location)
    expected, snapshots = as_parquet
    assert_same_scores(night(workspace, LAST_NIGHT), expected)
    for found, frame in zip(training_snapshots(workspace, LAST_NIGHT + timedelta(days=5)), snapshots, strict=True):
        assert_frame_equal(found, frame, check_exact=True)
