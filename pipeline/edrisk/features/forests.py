"""LightGBM's random forests."""

import re
from typing import Any

import lightgbm as lgb
import numpy as np


def grow_forest(settings: dict[str, Any], data: lgb.Dataset, n_trees: int) -> lgb.Booster:
    """Train a forest in which a tree without a split predicts the target's mean, or the classes' shares.

    LightGBM alone would let such a tree predict about 0.
    """
    forest, target = lgb.train(settings, data, n_trees), np.asarray(data.get_label(), dtype=float)
    weights = data.get_weight()
    prior = [np.average(target, weights=None if weights is None else np.asarray(weights))]
    if classes := settings.get("num_class"):
        prior = np.log(np.bincount(target.astype(int), minlength=classes).clip(min=0.5) / len(target)).tolist()
    for tree in map(int, re.findall(r"^Tree=(\d+)\nnum_leaves=1$", forest.model_to_string(), re.MULTILINE)):
        forest.set_leaf_output(tree, 0, prior[tree % len(prior)])
    return forest
