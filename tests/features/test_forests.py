import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from edrisk.features.impute import ForestImputer
from edrisk.models.trees import Forest


@pytest.mark.parametrize("n_rows", [12, 40, 44])
def test_a_forest_with_few_rows_keeps_to_the_prevalence(n_rows):
    matrix, y = np.random.default_rng(0).normal(size=(n_rows, 5)), np.arange(n_rows) % 2
    assert expit(Forest().fit(matrix, y).log_odds(matrix)).mean() == pytest.approx(0.5, abs=0.02)


def test_trees_without_a_split_do_not_pull_an_imputed_value_towards_zero():
    other = np.random.default_rng(0).normal(size=60)
    table = pl.DataFrame({"sodium": [*(140 + other[:44]), *[None] * 16], "other": other}).cast(pl.Float32)
    imputer = ForestImputer().fit(table)
    assert imputer.quality_["method"][0] == "forest"
    assert imputer.transform(table)["sodium"].to_numpy() == pytest.approx(140, abs=3)
