from datetime import UTC, datetime, timedelta

import duckdb
import polars as pl
import pytest
from pydantic import ValidationError

from edrisk.extract.scope import Scope, Window
from edrisk.settings.source import Source

AS_OF = datetime(2021, 3, 14, 12, tzinfo=UTC)
NIGHT = Scope(AS_OF, Window(AS_OF - timedelta(days=1), AS_OF - timedelta(days=4)))


def shown(tmp_path):
    with duckdb.connect(tmp_path / "staging" / "site.duckdb", read_only=True) as staged:
        return dict(staged.sql("SELECT column_name, value FROM shown WHERE visit_id = '1'").fetchall())


def test_shown_columns_come_as_text_and_a_missing_one_costs_nothing_else(
    stage, save, warehouse, form, tmp_path, caplog
):
    own = {"Bed No": 12, "zone": pl.lit("抢救室 'A'"), "secret": pl.lit("never copied")}
    warehouse["emg_visit"] = warehouse["emg_visit"].with_columns(**own)
    renames = {"emg_visit": {"columns": {"bed": "Bed No", "nurse": "Nurse"}}}
    staged = stage(save(warehouse, form), NIGHT, show_columns=["bed", "zone", "nurse"], tables=renames)
    assert shown(tmp_path) == {"bed": "12", "zone": "抢救室 'A'"}
    assert "for nurse of show_columns" in caplog.text
    assert len(staged.emg_visit) == 1
    assert not {"bed", "zone"} & {*staged.emg_visit.columns, *staged.supplied["column_name"]}


def test_a_select_can_make_one_and_a_training_reads_none(stage, save, warehouse, tmp_path):
    settings = {"show_columns": ["bed"], "tables": {"emg_visit": {"select": "SELECT *, 'R2' AS bed FROM emg_visit"}}}
    stage(save(warehouse), NIGHT, **settings)
    assert shown(tmp_path) == {"bed": "R2"}
    stage(save(warehouse), **settings)
    assert shown(tmp_path) == {}


def test_a_column_that_is_no_text_is_only_a_warning(stage, save, warehouse, caplog):
    warehouse["emg_visit"] = warehouse["emg_visit"].with_columns(bed=[1, 2])
    assert len(stage(save(warehouse), NIGHT, show_columns=["bed"]).emg_visit) == 1
    assert "emg_visit.bed holds lists" in caplog.text


@pytest.mark.parametrize("name", ["Bed No", 'bed"', "risk", "diagnosis", "b" * 31])
def test_a_name_that_a_view_cannot_have_is_refused(name):
    with pytest.raises(ValidationError, match="Choose another name"):
        Source(location="warehouse", show_columns=[name])
