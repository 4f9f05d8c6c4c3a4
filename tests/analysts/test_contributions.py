import polars as pl
import pytest

from edrisk.analysts.catalog import write_catalog
from edrisk.analysts.query import query
from edrisk.core.errors import EdriskError
from tests.stored_runs import bare_workspace, day, store_night


def store(workspace, as_of, lactates, **how):
    """A night whose snapshots are numbered against the order of its visits."""
    folder = workspace.runs / store_night(workspace, as_of, dict.fromkeys(lactates, 0.2), **how)
    rows = pl.DataFrame({"snapshot": range(len(lactates), 0, -1), "visit_id": list(lactates)})
    rows.write_parquet(folder / "snapshots" / "rows.parquet", mkdir=True)
    rows.select(
        "snapshot",
        subject=pl.lit("item:lactate"),
        description=pl.lit("Lactate"),
        contribution=pl.Series(list(lactates.values())),
    ).write_parquet(folder / "contributions.parquet")
    return folder


def test_only_standing_scores_have_contributions_and_each_has_its_own(tmp_path):
    workspace = bare_workspace(tmp_path)
    store(workspace, day(0), {"a": 9.0})
    store(workspace, day(0), {"a": 1.0, "b": 2.0})
    store(workspace, day(0), {"a": 3.0}, site="south")
    store(workspace, day(1), {"b": 4.0})
    store(workspace, day(2), {"b": 9.0}, status="stopped")
    assert query(workspace, "SELECT site, as_of, visit_id, contribution FROM contributions ORDER BY 4").rows() == [
        ("north", day(0), "a", 1.0),
        ("north", day(0), "b", 2.0),
        ("south", day(0), "a", 3.0),
        ("north", day(1), "b", 4.0),
    ]


@pytest.mark.parametrize("name", ["contributions.parquet", "snapshots/rows.parquet"])
def test_a_damaged_old_file_hides_neither_tonights_contributions_nor_other_views(tmp_path, name):
    workspace = bare_workspace(tmp_path)
    (store(workspace, day(0), {"a": 1.0}) / name).write_text("cut off")
    (store(workspace, day(1), {"a": 9.0}) / name).write_text("cut off")
    tonight = store(workspace, day(1), {"a": 2.0}).name
    write_catalog(workspace, workspace.catalog)
    assert query(workspace, "SELECT count(*) FROM risk_scores JOIN model_scores USING (run_id)").item() == 2
    for narrowed in (
        f"WHERE score_date = '{day(1).date()}'",
        f"WHERE as_of = '{day(1)}'",
        f"WHERE run_id = '{tonight}'",
    ):
        assert query(workspace, f"SELECT contribution FROM contributions {narrowed}").rows() == [(2.0,)], narrowed
    with pytest.raises(EdriskError, match="damaged"):
        query(workspace, "FROM contributions")
