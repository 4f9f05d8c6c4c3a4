"""Folds that keep each patient on one side."""

import numpy as np


def patient_folds(patients: np.ndarray, y: np.ndarray, n_folds: int, seed: int) -> np.ndarray:
    """A fold number per row. Patients with an event are dealt out first, so every fold gets its share of them.

    scikit-learn's StratifiedGroupKFold balances rows and not patients, and would give other folds and other risks.
    """
    _, members = np.unique(patients, return_inverse=True)
    has_event = np.bincount(members, y) > 0
    shuffled = np.random.default_rng(seed).permutation(len(has_event))
    dealt = shuffled[np.argsort(~has_event[shuffled], kind="stable")]
    folds = np.empty(len(dealt), dtype=int)
    folds[dealt] = np.arange(len(dealt)) % n_folds
    return folds[members]
