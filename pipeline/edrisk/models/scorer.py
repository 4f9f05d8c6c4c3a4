"""Everything that one training fitted: the features, the models, their calibration and the champion."""

import numpy as np
import polars as pl

from edrisk.features.estimator import Estimator
from edrisk.features.inputs import Inputs
from edrisk.features.recipe import Recipe
from edrisk.models.calibration import Calibrator, to_risk
from edrisk.models.protocol import RiskModel
from edrisk.models.registry import MODEL_CLASSES

BASELINE = "baseline"


class Scorer(Estimator, stored_as="scorer"):
    """Turns inputs into calibrated risks. The inputs must be made with its own `recipe`.

    `ratios` gives each model's controls per case in training, or None for the natural ratio.
    """

    def __init__(
        self,
        recipe: Recipe,
        models: dict[str, RiskModel],
        calibrators: dict[str, Calibrator],
        ratios: dict[str, int | None],
        champion: str,
    ) -> None:
        if unregistered := models.keys() - MODEL_CLASSES.keys():
            raise ValueError(f"{min(unregistered)} is not in models/registry.py, so it could not be read back.")
        self.recipe = recipe
        self.models = models
        self.calibrators = calibrators
        self.ratios = ratios
        self.champion = champion

    def risk(self, inputs: Inputs, name: str) -> np.ndarray:
        """The named model's calibrated risk for each snapshot, strictly between 0 and 1."""
        return self.calibrated(self.models[name].decision_function(inputs), name)

    def calibrated(self, log_odds: np.ndarray, name: str) -> np.ndarray:
        """As `risk`, from that model's `decision_function`."""
        return to_risk(self.calibrators[name].transform(log_odds))

    def risks(self, inputs: Inputs) -> pl.DataFrame:
        """A column of `risk` for each model, under its name."""
        return pl.DataFrame({name: self.risk(inputs, name) for name in self.models})

    def contributions(self, inputs: Inputs) -> pl.DataFrame:
        """The champion's, calibrated. Each snapshot's rows, its baseline among them, sum to its log-odds."""
        slope = self.calibrators[self.champion].slope_
        by_subject = self.models[self.champion].contributions(inputs).with_columns(pl.col("contribution") * slope)
        explained = np.bincount(by_subject["snapshot"].to_numpy(), by_subject["contribution"].to_numpy(), len(inputs))
        rest = self._log_odds(inputs, self.champion) - explained
        baselines = pl.DataFrame({"snapshot": np.arange(len(inputs)), "subject": BASELINE, "contribution": rest})
        return pl.concat([by_subject, baselines])

    def _log_odds(self, inputs: Inputs, name: str) -> np.ndarray:
        return self.calibrators[name].transform(self.models[name].decision_function(inputs))
