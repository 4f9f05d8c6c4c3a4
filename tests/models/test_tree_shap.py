import lightgbm as lgb
import numpy as np
import pytest

from edrisk.models.tree_shap import TreeShap

QUIET = {"verbose": -1, "num_threads": 1, "min_data_in_leaf": 2}


def rows(seed, width):
    """Some columns are often missing, and the first never is."""
    random = np.random.default_rng(seed)
    matrix = random.normal(size=(600, width)).round(1).astype(np.float32)
    matrix[:, 1:][random.random((600, width - 1)) < random.random(width - 1)] = np.nan
    return matrix, np.nansum(np.abs(matrix), axis=1) + random.normal(size=600)


@pytest.mark.parametrize(
    ("width", "settings"),
    [
        pytest.param(2, {"num_leaves": 24}, id="a path asks about one feature many times"),
        pytest.param(30, {"num_leaves": 60, "extra_trees": True}, id="long paths"),
        pytest.param(8, {"num_leaves": 8, "bagging_fraction": 0.5, "bagging_freq": 1}, id="bagging"),
    ],
)
def test_the_values_are_lightgbms_and_do_not_depend_on_the_other_rows(width, settings):
    boosters = [lgb.train(QUIET | settings, lgb.Dataset(*rows(seed, width)), 5) for seed in (0, 1)]
    # A booster that found nothing to split has one leaf.
    boosters.insert(1, lgb.train(QUIET, lgb.Dataset(rows(0, width)[0], np.ones(600)), 1))
    matrix = rows(2, width)[0]
    matrix[:4] = np.array([np.nan, 0, 1e30, -np.inf])[:, None]
    explain = TreeShap(boosters)
    found = explain(matrix)
    expected = sum(booster.predict(matrix, pred_contrib=True)[:, :-1] for booster in boosters)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10)
    for some in (slice(7, 8), slice(500, 530)):
        np.testing.assert_array_equal(explain(matrix[some]), found[some])


def test_boosters_without_a_split_explain_nothing():
    matrix = rows(0, 3)[0]
    assert not TreeShap([lgb.train(QUIET, lgb.Dataset(matrix, np.ones(600)), 1)])(matrix).any()


def test_splits_of_another_kind_are_refused():
    booster = lgb.train(QUIET | {"zero_as_missing": True}, lgb.Dataset(*rows(0, 3)), 1)
    with pytest.raises(ValueError, match="Only splits of numbers"):
        TreeShap([booster])
