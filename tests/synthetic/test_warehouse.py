from datetime import UTC, datetime, timedelta

import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

from edrisk.core.errors import EdriskError
from edrisk.schemas.source import TABLES
from edrisk.synthetic.warehouse import generate, write

NIGHTS = [datetime(2026, 3, 1) + timedelta(hours=19 * step, minutes=step, seconds=30) for step in range(9)]


def test_the_tables_are_the_source_tables(synthetic):
    assert list(synthetic) == list(TABLES)
    for name, table in synthetic.items():
        assert set(TABLES[name].required) <= set(table.columns) <= set(TABLES[name].columns)
        assert table.select(cs.ends_with("_id").str.starts_with("SYN-").all()).row(0).count(False) == 0
        complete = [column for column in TABLES[name].required if column != "departed_at"]
        assert table.select(complete).null_count().sum_horizontal().item() == 0


def test_ids_are_unique_and_every_row_has_its_parent(synthetic, lab_results):
    for name, key in [("emg_visit", "visit_id"), ("lab_master", "test_id"), ("emg_order", "order_id")]:
        assert synthetic[name][key].is_unique().all()
    assert len(lab_results) == len(synthetic["lab_result"])
    for name in ["lab_master", "emg_order", "emg_observation"]:
        assert synthetic[name].join(synthetic["emg_visit"], on="visit_id", how="anti").is_empty()


def test_the_seed_decides_the_data(last_night):
    first, again, other = (generate(300, seed, until=last_night) for seed in (1, 1, 2))
    for name in first:
        assert first[name].equals(again[name])
        assert not first[name].equals(other[name])


def test_another_night_has_the_same_patients_and_results():
    def timeless(tables):
        visits = tables["emg_visit"].sort("visit_id").head(350)
        results = tables["lab_result"].join(tables["lab_master"], on="test_id").join(visits, on="visit_id")
        return results.with_columns(cs.datetime() - pl.col("arrived_at"))

    first, second = (timeless(generate(450, until=night)) for night in (NIGHTS[0], NIGHTS[7]))
    assert len(first) > 15_000
    assert_frame_equal(first, second, check_row_order=False)


@pytest.mark.parametrize(("seed", "night"), list(enumerate(NIGHTS)))
def test_a_small_warehouse_ends_at_its_last_night_with_patients_present(seed, night, record_kinds):
    tables = generate(300, seed, until=night, days=900 if seed == 0 else None)
    for table in tables.values():
        assert max(table.select(cs.datetime().max()).row(0)) <= night
    visits = tables["emg_visit"]
    assert len(visits) == 300
    assert visits["arrived_at"].null_count() == 0
    assert 4 <= visits["departed_at"].null_count() <= 20
    assert visits["diagnosis"].is_null().equals(visits["diagnosed_at"].is_null())
    assert tables["emg_order"].join(record_kinds.drop_nulls(), on="clinical_record")["visit_id"].n_unique() == 17


@pytest.mark.parametrize(("visits", "days", "span"), [(19_044, None, 1_379), (1_500, None, 125), (1_500, 30, 30)])
def test_the_span_of_arrivals(visits, days, span, last_night):
    first = generate(visits, until=last_night, days=days)["emg_visit"]["arrived_at"].min()
    assert (last_night - first) / timedelta(days=1) == pytest.approx(span, abs=1)


def test_written_files_are_sorted_and_say_that_they_are_synthetic(tmp_path, last_night):
    tables = generate(200, until=last_night)
    write({**tables, "emg_order": tables["emg_order"].reverse()}, tmp_path / "new")
    assert "SYNTHETIC" in (tmp_path / "new" / "README.txt").read_text()
    for name, table in tables.items():
        written = pl.read_parquet(tmp_path / "new" / f"{name}.parquet")
        assert_frame_equal(written, table, check_row_order=False)
        times = written.select(cs.datetime()).to_series().to_list()
        assert times == sorted(times)


@pytest.mark.parametrize(
    "wrong", [{"visits": 99}, {"visits": 10**9}, {"seed": -1}, {"days": 0}, {"until": datetime(2026, 1, 1, tzinfo=UTC)}]
)
def test_a_wrong_argument_is_named(wrong, last_night):
    with pytest.raises(EdriskError, match=f"^{next(iter(wrong))} "):
        generate(**{"until": last_night, **wrong})
