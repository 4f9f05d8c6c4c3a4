"""LightGBM's random forests."""

import re
from typing import Any

import lightgbm as lgb
import numpy as np


def grow_forest(settings: dict[str, Any], data: lgb.Dataset, n_trees: int) -> lgb.Booster:
    """LightGBM lets a tree that finds no split predict about 0. Here it predicts what is usual among the rows."""
    forest, target = lgb.train(settings, data, n_trees), np.asarray(data.get_label(), dtype=float)
    usual = [target.mean()]
    if classes := settings.get("num_class"):
        usual = np.log(np.bincount(target.astype(int), minlength=classes).clip(min=0.5) / len(target)).tolist()
    for tree in map(int, re.findall(r"^Tree=(\d+)\nnum_leaves=1$", forest.model_to_string(), re.MULTILINE)):
        forest.set_leaf_output(tree, 0, usual[tree % len(usual)])
    return forest
