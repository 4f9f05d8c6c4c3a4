"""Reduces diagnoses and complaints to the principal components of the common ones."""

from typing import Self

import numpy as np
import polars as pl

from edrisk.features.estimator import Estimator
from edrisk.features.screen import IS_SHARED
from edrisk.snapshots.frames import Snapshots


def conditions(snapshots: Snapshots) -> pl.DataFrame:
    """The distinct `snapshot` and `term` of every complaint, diagnosis and history."""
    is_condition = pl.col("kind").is_in(["complaint", "diagnosis", "history"])
    return snapshots.terms.filter(is_condition).select("snapshot", "term").unique()


class DiagnosisReducer(Estimator, stored_as="diagnoses"):
    """Keeps the terms that more than `prevalence` of the visits have, in either class.

    Its components explain the share `variance` of those terms' variance.
    """

    def __init__(self, prevalence: float = 0.05, variance: float = 0.98) -> None:
        self.prevalence = prevalence
        self.variance = variance

    def fit(self, snapshots: Snapshots, y: object = None) -> Self:
        """Learn from each visit's last snapshot and its `has_event`. Terms that never vary give no component."""
        visits = snapshots.latest()
        is_case = pl.col("has_event")
        n_cases = int(visits.labels.sum())
        counted = (
            visits.with_patients(conditions(visits))
            .join(visits.rows.select("snapshot", "has_event"), on="snapshot")
            .group_by("term")
            .agg(
                n_visits=pl.len(),
                is_shared=IS_SHARED,
                share_of_cases=is_case.sum() / max(n_cases, 1),
                share_of_controls=(~is_case).sum() / max(len(visits) - n_cases, 1),
            )
        )
        self.n_terms_seen_ = len(counted)
        is_common = pl.max_horizontal("share_of_cases", "share_of_controls") > self.prevalence
        self.terms_ = counted.filter(is_common, "is_shared").drop("is_shared").sort("term")
        indicators = self.indicators(visits)
        self.mean_ = indicators.mean(axis=0)
        self.components_, self.explained_ = np.zeros((0, len(self.terms_))), np.zeros(0)
        if (indicators != indicators[0]).any():
            # Here, so that a night need not import it.
            from sklearn.decomposition import PCA

            pca = PCA(self.variance, svd_solver="covariance_eigh").fit(indicators)
            self.components_, self.explained_ = pca.components_, pca.explained_variance_ratio_
        return self

    def transform(self, snapshots: Snapshots) -> np.ndarray:
        """A snapshot × component matrix. Terms that were not kept are ignored."""
        # einsum sums each row alone and in order; a BLAS product would vary in its last bit with the other rows.
        return np.einsum("st,ct->sc", self.indicators(snapshots) - self.mean_, self.components_).astype(np.float32)

    def indicators(self, snapshots: Snapshots) -> np.ndarray:
        """A snapshot × term matrix of 0 and 1, in the order of `terms_`."""
        found = conditions(snapshots).join(self.terms_.select("term").with_row_index("column"), on="term")
        indicators = np.zeros((len(snapshots), len(self.terms_)))
        indicators[found["snapshot"].to_numpy(), found["column"].to_numpy()] = 1
        return indicators
