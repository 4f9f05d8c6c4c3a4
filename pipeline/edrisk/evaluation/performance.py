"""The models on the test period's landmarks: figures, curves, subgroups, and the scores that staff already have."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy.stats import rankdata

from edrisk.core.small_counts import FEWEST_SHOWN
from edrisk.evaluation import metrics
from edrisk.features.derived_values import news2, news2_points
from edrisk.snapshots.frames import Snapshots

AGE_BANDS = {"under 18": 18, "18 to 44": 45, "45 to 64": 65, "65 to 79": 80, "80 and over": np.inf}
NOT_RECORDED = "not recorded"
# A subgroup's figures and a point of the calibration curve rest on at least this many patients with an event.
FEWEST_CASES = FEWEST_SHOWN
_BIN_QUANTILES = (0.2, 0.4, 0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.96, 0.98, 0.99, 0.997)
_N_CURVE_POINTS = 80


def age_band() -> pl.Expr:
    """The name in `AGE_BANDS` of the column `age`, or null where it is unknown."""
    return pl.coalesce(pl.when(pl.col("age") < limit).then(pl.lit(name)) for name, limit in AGE_BANDS.items())


def sizes(y: np.ndarray, patients: np.ndarray) -> dict[str, int]:
    """Counts of the snapshots, those that an event followed, the patients, and those with an event (`n_cases`)."""
    return {
        "n_snapshots": len(y),
        "n_followed": int(y.sum()),
        "n_patients": len(np.unique(patients)),
        "n_cases": len(np.unique(patients[y == 1])),
    }


def model_figures(test: Snapshots, risks: Mapping[str, np.ndarray], champion: str, seed: int) -> list[dict[str, Any]]:
    """Each model's figures and curve, the champion first. `less_champion` is its paired difference from that one."""
    names = sorted(risks, key=lambda name: name != champion)
    resampled = metrics.resample(test.labels, [risks[name] for name in names], test.patients, seed)
    return [
        {
            "name": name,
            "figures": metrics.summarise(figures),
            "less_champion": metrics.summarise(figures - resampled[0]),
            "curve": curve(test.labels, risks[name]),
        }
        for name, figures in zip(names, resampled, strict=True)
    ]


def curve(y: np.ndarray, scores: np.ndarray) -> dict[str, list[float]]:
    """ROC and precision-recall points at fixed shares of rows flagged, and so not one per patient."""
    shares = np.union1d(np.geomspace(min(FEWEST_SHOWN / len(y), 1), 1, _N_CURVE_POINTS), np.linspace(0.1, 1, 19))
    cuts = np.unique(np.quantile(scores, 1 - shares, method="lower"))[::-1]
    found, false = _flagged(y, scores, cuts)
    return {
        "sensitivity": (found / y.sum()).round(4).tolist(),
        "false_alarms": (false / (len(y) - y.sum())).round(4).tolist(),
        "ppv": (found / (found + false)).round(4).tolist(),
    }


def _flagged(y: np.ndarray, scores: np.ndarray, cuts: np.ndarray) -> list[np.ndarray]:
    """The rows with and without an event at or above each cut."""
    return [len(side) - np.searchsorted(np.sort(side), cuts) for side in (scores[y == 1], scores[y == 0])]


def decision_curve(y: np.ndarray, risks: np.ndarray) -> dict[str, list[float]]:
    """Net benefit, up to a threshold of about ten times the event rate."""
    thresholds = np.linspace(0, min(max(10 * y.mean(), 0.05), 0.5), 51)[1:]
    odds = thresholds / (1 - thresholds)
    found, false = _flagged(y, risks, thresholds)
    return {
        "threshold": thresholds.tolist(),
        "model": ((found - false * odds) / len(y)).tolist(),
        "everyone": (y.mean() - (1 - y.mean()) * odds).tolist(),
    }


def calibration_curve(test: Snapshots, risks: np.ndarray, seed: int) -> list[dict[str, Any]]:
    """Mean risk and observed rate by quantile of risk. Bins merge from the top down until each has enough events."""
    y, patients = test.labels, test.patients
    bins: list[np.ndarray] = []
    ceiling = np.inf
    for floor in (*np.quantile(risks, _BIN_QUANTILES)[::-1], -np.inf):
        inside, below = (risks >= floor) & (risks < ceiling), risks < floor
        n_inside, n_below = (len(np.unique(patients[rows & (y == 1)])) for rows in (inside, below))
        if n_inside >= FEWEST_CASES and (n_below >= FEWEST_CASES or not below.any()):
            bins.insert(0, inside)
            ceiling = floor
    observed = metrics.ratios([(rows * y, rows) for rows in bins], patients, seed) if bins else []
    return [{"risk": risks[rows].mean(), "observed": share} for rows, share in zip(bins, observed, strict=True)]


def subgroups(test: Snapshots, risks: np.ndarray, landmarks: Sequence[str], seed: int) -> dict[str, list[Any]]:
    """Counts, mean risk and figures by landmark, sex, age and site. The last two are None in too small a group."""
    rows = test.rows.select("landmark", "sex", "site", age=age_band()).fill_null(NOT_RECORDED)
    orders = {"landmark": landmarks, "sex": ("F", "M"), "age": AGE_BANDS, "site": rows["site"].unique().sort()}

    def describe(mask: np.ndarray) -> dict[str, Any]:
        y, patients = test.labels[mask], test.patients[mask]
        counts = sizes(y, patients)
        figures = metrics.intervals(y, risks[mask], patients, seed) if counts["n_cases"] >= FEWEST_CASES else None
        return counts | {
            "mean_risk": risks[mask].mean() if counts["n_patients"] >= FEWEST_CASES else None,
            "figures": figures,
        }

    return {
        column: [
            {"name": name} | describe(mask)
            for name in dict.fromkeys((*names, NOT_RECORDED))
            if (mask := (rows[column] == name).to_numpy()).any()
        ]
        for column, names in orders.items()
    }


def clinical_scores(test: Snapshots, risks: np.ndarray, seed: int) -> dict[str, Any]:
    """Triage and NEWS2, each beside the champion on the rows where it exists. They rank, but give no probability."""
    compared = []
    for name, scores in {"triage": -test.rows["triage_level"].to_numpy(), "news2": news2(test)}.items():
        known = ~np.isnan(scores)
        y, patients = test.labels[known], test.patients[known]
        entry: dict[str, Any] = {"name": name} | sizes(y, patients)
        if 0 < y.sum() < len(y):
            ranks = rankdata(scores[known]) / (len(y) + 1)
            theirs, ours = metrics.resample(y, [ranks, risks[known]], patients, seed)
            sets = {"figures": theirs, "champion": ours, "lead": ours - theirs}
            entry |= {key: {f: metrics.summarise(sets[key])[f] for f in ("auroc", "auprc")} for key in sets}
            entry["curve"] = curve(y, ranks)
        compared.append(entry)
    inputs = {name: int((~np.isnan(points)).sum()) for name, points in news2_points(test).items()}
    return {"scores": compared, "news2_inputs": inputs}
