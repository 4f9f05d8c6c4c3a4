import polars as pl
import pytest


def test_275_items_are_mostly_missing(lab_results):
    shares = lab_results.group_by("specimen", "item").agg(share=pl.col("visit_id").n_unique() / 19_044)["share"]
    assert len(shares) == 275
    assert 1 - shares.mean() == pytest.approx(0.8, abs=0.015)
    assert (shares > 0.2).sum() == 70
    assert 50 < len(lab_results) / 19_044 < 60


def test_a_result_follows_its_collection_and_has_one_row_per_item(lab_results):
    assert (lab_results["resulted_at"] > lab_results["collected_at"]).all()
    assert lab_results.select("test_id", "item").is_unique().all()


def test_cases_are_tested_more_even_before_their_event(synthetic, outcomes):
    tests = synthetic["lab_master"].join(outcomes, on="visit_id")
    before = tests.filter((pl.col("collected_at") < pl.col("event_at")).fill_null(True))["is_case"]
    assert before.sum() / 1_085 > 1.5 * (~before).sum() / 17_959


def test_items_of_one_organ_move_together(lab_results):
    wide = (
        lab_results.filter(pl.col("item").is_in(["Urea", "Creatinine"]), specimen="blood")
        .with_columns(pl.col("value").cast(pl.Float64, strict=False))
        .pivot("item", index="test_id", values="value")
    )
    assert 0.7 < wide.select(pl.corr("Urea", "Creatinine")).item() < 0.95


@pytest.mark.parametrize("pattern", [r"^<0\.01$", "^haemolysed$", r"^[\d.]+ H$", r"^[\d.]+ L$", r"^\+\+$"])
def test_a_few_values_are_not_plain_numbers(lab_results, pattern):
    assert 0 < lab_results["value"].str.contains(pattern).mean() < 0.01
