"""The clinical prior as a model of its own."""

from typing import Self

import numpy as np
import polars as pl
from scipy.optimize import brentq
from scipy.special import expit
from typing_extensions import override

from edrisk.features.inputs import Inputs
from edrisk.features.prior import DEADLY, DEADLY_RISE
from edrisk.models.protocol import RiskModel
from edrisk.snapshots.frames import Snapshots

# Published cut-points overlap more than the prior's systems allow for, so their sum overstates the log-odds.
PRIOR_WEIGHT = 0.8


class Clinical(RiskModel, stored_as="clinical"):
    """The sum of the prior's findings. It ranks patients with no events at all, and learns only the level."""

    follows_prior = True
    flattest_slope = DEADLY_RISE / (PRIOR_WEIGHT * DEADLY)

    @classmethod
    @override
    def why_not(cls, inputs: Inputs, y: np.ndarray) -> str | None:
        return None if inputs.prior.curves else "the clinical prior knows none of the variables"

    @override
    def fit(self, inputs: Inputs, y: np.ndarray) -> Self:
        self.prior_, self.intercept_ = inputs.prior, 0.0
        # Half an event and half a survivor keep the level finite.
        scores, rate = self.decision_function(inputs), (y.sum() + 0.5) / (len(y) + 1)
        self.intercept_ = float(brentq(lambda level: expit(scores + level).mean() - rate, -100, 100))
        return self

    @override
    def decision_function(self, inputs: Inputs) -> np.ndarray:
        return self.intercept_ + np.concatenate([self._sums(batch) for batch in inputs.snapshots.batches()])

    @override
    def contributions(self, inputs: Inputs) -> pl.DataFrame:
        return self._parts(inputs.snapshots)

    def _sums(self, snapshots: Snapshots) -> np.ndarray:
        parts = self._parts(snapshots)
        return np.bincount(parts["snapshot"].to_numpy(), parts["contribution"].to_numpy(), len(snapshots))

    def _parts(self, snapshots: Snapshots) -> pl.DataFrame:
        findings = self.prior_.findings(snapshots)
        return findings.select("snapshot", "subject", contribution=PRIOR_WEIGHT * pl.col("counted"))
