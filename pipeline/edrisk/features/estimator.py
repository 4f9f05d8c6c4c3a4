"""The base of everything that is fitted, and how it is stored: JSON, Parquet and the boosters' own formats."""

import re
from contextlib import suppress
from itertools import accumulate, count, pairwise
from pathlib import Path
from typing import Any, ClassVar, Self

import lightgbm as lgb
import numpy as np
import polars as pl
import xgboost as xgb
from sklearn.base import BaseEstimator

from edrisk.core import damage
from edrisk.core.damage import damaged, require_present
from edrisk.core.errors import EdriskError
from edrisk.core.storage import read_json, write_json

# Stored files use these names, so a class can move, and a file can name nothing else to be loaded.
_CLASSES: dict[str, type["Estimator"]] = {}
_INDEX = "estimator.json"
_LIGHTGBM_HEAD = re.compile(rb"tree\n.*?\ntree_sizes=([\d ]*)\n\n", re.DOTALL)
_LIGHTGBM_TREE = re.compile(rb"Tree=\d+\n(?:[a-z_]+=[-+.\d einfa]*+\n)++\n+")


class Estimator(BaseEstimator):
    """A scikit-learn estimator whose public attributes are its stored form. Renaming one needs a migration."""

    stored_as: ClassVar[str]

    def __init_subclass__(cls, stored_as: str | None = None, **options: Any) -> None:
        """A class that can be stored names itself: `class Scaler(Estimator, stored_as="scaler")`."""
        super().__init_subclass__(**options)
        if stored_as:
            cls.stored_as, _CLASSES[stored_as] = stored_as, cls

    def save(self, folder: Path) -> None:
        """Write the public attributes into `folder`. Raises TypeError for a value that has no stored form."""
        folder.mkdir(parents=True, exist_ok=True)
        numbers = count()

        def file(suffix: str) -> Path:
            return folder / f"{next(numbers)}.{suffix}"

        def encode(value: Any) -> Any:
            match value:
                case Estimator():
                    state = {key: encode(member) for key, member in vars(value).items() if not key.startswith("_")}
                    return {"estimator": value.stored_as, "state": state}
                case dict():
                    return {"mapping": {key: encode(member) for key, member in value.items()}}
                case list() | tuple():
                    return [encode(member) for member in value]
                case np.ndarray():
                    return {"array": value.ravel().tolist(), "shape": value.shape, "dtype": value.dtype.name}
                case np.generic():
                    return value.item()
                case pl.DataFrame():
                    value.write_parquet(path := file("parquet"))
                    return {"frame": path.name}
                case lgb.Booster():
                    # That line has each input's least and greatest value, which are single patients'.
                    blank = "feature_infos=" + " ".join(["none"] * value.num_feature())
                    text = re.sub(r"(?m)^feature_infos=.*", blank, value.model_to_string(), count=1)
                    (path := file("lightgbm.txt")).write_text(text, encoding="utf-8")
                    return {"lightgbm": path.name}
                case xgb.Booster():
                    value.save_model(path := file("xgboost.ubj"))
                    return {"xgboost": path.name}
                case None | str() | int() | float():
                    return value
            raise TypeError(f"{type(value).__name__} has no stored form")

        write_json(folder / _INDEX, encode(self))

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read what `save` wrote. Raises EdriskError if a file is missing, damaged or of another class."""

        def decode(value: Any) -> Any:
            match value:
                case {"estimator": name, "state": state}:
                    if name not in _CLASSES:
                        raise EdriskError(f"{folder} holds a {name!r}, which this edrisk lacks. Upgrade edrisk.")
                    estimator: object = object.__new__(_CLASSES[name])
                    vars(estimator).update({key: decode(member) for key, member in state.items()})
                    return estimator
                case {"mapping": mapping}:
                    return {key: decode(member) for key, member in mapping.items()}
                case list():
                    return [decode(member) for member in value]
                case {"array": flat, "shape": shape, "dtype": dtype}:
                    return np.array(flat, dtype=dtype).reshape(shape)
                case {"frame": name}:
                    return damage.read_parquet(folder / name)
                case {"lightgbm": name}:
                    return _read_lightgbm(folder / name)
                case {"xgboost": name}:
                    return _read_xgboost(folder / name)
            return value

        try:
            estimator = decode(read_json(folder / _INDEX))
        except (TypeError, ValueError, AttributeError):
            raise damaged(folder / _INDEX) from None
        if not isinstance(estimator, cls):
            raise damaged(folder / _INDEX)
        return estimator


def _read_lightgbm(path: Path) -> lgb.Booster:
    """LightGBM aborts the process on a broken tree, so each must be whole and where the file's head says."""
    require_present(path)
    content = path.read_bytes()
    if (head := _LIGHTGBM_HEAD.match(content)) and re.search(rb"\npandas_categorical:.+\n\Z", content[-200:]):
        bounds = list(accumulate(map(int, head[1].split()), initial=head.end()))
        has_trees = all(_LIGHTGBM_TREE.fullmatch(content, *span) for span in pairwise(bounds))
        if has_trees and content.startswith(b"end of trees\n", bounds[-1]):
            with suppress(UnicodeError, lgb.basic.LightGBMError, ValueError):
                return lgb.Booster(model_str=content.decode())
    raise damaged(path)


def _read_xgboost(path: Path) -> xgb.Booster:
    require_present(path)
    # XGBoost reads past the end of a file that was cut short. A whole one ends with the library's version.
    if re.search(rb"version\[.{1,40}\}\Z", path.read_bytes()[-60:], re.DOTALL):
        with suppress(ValueError, MemoryError):
            return xgb.Booster(model_file=path)
    raise damaged(path)
