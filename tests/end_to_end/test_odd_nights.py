from datetime import timedelta

import polars as pl
import pytest

from edrisk.core.errors import EdriskError
from edrisk.snapshots.frames import Snapshots
from tests.demo_site import LAST_NIGHT, run_night, synthetic_tables
from tests.servers import load_folder

pytestmark = pytest.mark.slow
NOW = LAST_NIGHT.replace(tzinfo=None)


def add_observations(workspace, count, item):
    """To a visit that is in the department, in the minutes before the as-of."""
    visits = synthetic_tables()["emg_visit"].filter(
        pl.col("arrived_at") > NOW - timedelta(hours=12), pl.col("departed_at").is_null()
    )
    visit_id, number = visits.sort("arrived_at")["visit_id"][0], pl.int_range(count)
    added = pl.select(
        visit_id=pl.lit(visit_id),
        observed_at=NOW - pl.duration(milliseconds=10 * number),
        item=item(number),
        value=(70 + number % 20).cast(pl.String),
    )
    path = workspace.root / "warehouse" / "emg_observation.parquet"
    pl.concat([pl.read_parquet(path), added], how="diagonal_relaxed").write_parquet(path)
    return visit_id


def test_a_visit_with_100_000_observations_of_2_000_items_is_scored_on_them_all(workspace):
    visit_id = add_observations(workspace, 100_000, lambda number: pl.format("Assay {}", number % 2_000))
    scored = run_night(workspace).filter(visit_id=visit_id)
    assert 0 < scored["risk"].item() < 1
    snapshots = Snapshots.load(workspace.runs / scored["run_id"].item() / "snapshots")
    assays = snapshots.values.filter(pl.col("item").str.starts_with("assay "))
    assert assays["count"].to_list() == [50] * 2_000


@pytest.mark.parametrize("is_database", [False, True])
def test_over_100_000_item_names_are_refused(workspace, is_database):
    add_observations(workspace, 100_001, lambda number: pl.format("Assay {}", number))
    if is_database:
        for path in (workspace.root / "warehouse").glob("*.parquet"):
            pl.read_parquet(path).filter(
                pl.any_horizontal(pl.col(pl.Datetime) > NOW - timedelta(days=2))
            ).write_parquet(path)
        load_folder(workspace.root / "warehouse", url := f"sqlite:///{workspace.root}/site.db")
        workspace.config.write_text(workspace.config.read_text().replace('"warehouse"', f'"{url}"'))
    with pytest.raises(EdriskError, match="distinct item names; the limit is 100,000"):
        run_night(workspace)
    assert not workspace.published("main")
