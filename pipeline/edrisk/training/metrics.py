"""How good a set of risks is."""

import numpy as np
from scipy.special import expit, logit
from sklearn.metrics import average_precision_score, brier_score_loss, log_loss, roc_auc_score


def calibration_slope(y: np.ndarray, risks: np.ndarray) -> float:
    design = np.column_stack([np.ones(len(y)), logit(risks)])
    line = np.array([0.0, 1.0])
    for _ in range(25):
        fitted = expit(design @ line)
        line += np.linalg.lstsq((design.T * fitted * (1 - fitted)) @ design, design.T @ (y - fitted))[0]
    return float(line[1])


def figures(y: np.ndarray, risks: np.ndarray) -> dict[str, float]:
    return {
        "auroc": float(roc_auc_score(y, risks)),
        "auprc": float(average_precision_score(y, risks)),
        "brier": float(brier_score_loss(y, risks)),
        "log_loss": float(log_loss(y, risks)),
        "slope": calibration_slope(y, risks),
    }
