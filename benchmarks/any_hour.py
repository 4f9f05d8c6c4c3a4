"""Measures the champion at every hour of the stays in the two hospitals of physionet2019.

    python -m benchmarks.any_hour DATA_FOLDER

`edrisk train` runs on default settings with a horizon of 12 hours: on the first four fifths of A, and in three folds on
all of A with two thirds of B. The stored versions score each whole hour of the stays that were kept out.
The yardstick is a LightGBM with no constraints, which learns from the same stays' hourly snapshots and their site.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import lightgbm as lgb
import numpy as np
import polars as pl

from benchmarks import hospitals
from benchmarks.accuracy import shown
from edrisk.evaluation.metrics import differences, intervals
from edrisk.features.trends import TrendFeatures
from edrisk.snapshots.frames import Snapshots

HORIZON, HOURS, N_FOLDS = "12h", [f"{hour}h" for hour in range(1, 49)], 3
ALERTED_SHARE, NIGHTLY_HOUR = 0.1, 2
MODELS, CONTROL_SHARE = ("champion", "lightgbm"), 0.05
LIGHTGBM = {
    "objective": "binary",
    "num_iterations": 200,
    "learning_rate": 0.05,
    "num_leaves": 12,
    "min_data_in_leaf": 300,
    "lambda_l2": 150,
    "feature_fraction": 0.1,
    "bagging_fraction": 0.7,
    "bagging_freq": 1,
    "max_bin": 63,
    "verbose": -1,
}


def champions_risks(folder: Path, unseen: Snapshots, others: Mapping[str, Path], root: Path) -> np.ndarray:
    rest = hospitals.all_visits(folder).join(unseen.rows, on="visit_id", how="anti")["visit_id"]
    known = hospitals.write_part(folder, rest, root / "known")
    workspace = hospitals.configure(root, {folder.name: known, **others}, HORIZON)
    scorer, inputs = hospitals.stored(workspace, hospitals.train(workspace), unseen)
    return scorer.risk(inputs, scorer.champion)


def lightgbms_risks(known: Snapshots, unseen: Snapshots) -> np.ndarray:
    features = TrendFeatures().fit(known)
    booster = lgb.train(LIGHTGBM, lgb.Dataset(features.transform(known), known.labels))
    return np.concatenate([booster.predict(rows) for rows in features.in_batches(unseen)])


def thinned(hours: Snapshots) -> Snapshots:
    """Every hour before an event, and a share of the others."""
    return hours.take((hours.labels == 1) | (np.random.default_rng(0).random(len(hours)) < CONTROL_SHARE))


def hourly_scores(
    folder: Path, hours: Snapshots, held_out: pl.Series, others: Mapping[Path, Snapshots]
) -> pl.DataFrame:
    """The held-out stays' hours, with a column for each of `MODELS`. `others` are `thinned` already."""
    is_held = hours.rows["visit_id"].is_in(held_out.implode()).to_numpy()
    unseen, known = hours.take(is_held), Snapshots.pool([thinned(hours.take(~is_held)), *others.values()])
    with TemporaryDirectory() as root:
        risks = champions_risks(folder, unseen, {path.name: path for path in others}, Path(root))
    return unseen.rows.with_columns(champion=risks, lightgbm=lightgbms_risks(known, unseen))


def print_figures(title: str, scores: pl.DataFrame) -> None:
    rows = Snapshots.of_rows(scores)
    risks = {model: scores[model].to_numpy() for model in MODELS}
    found = {model: intervals(rows.labels, risks[model], rows.patients) for model in MODELS}
    found["the champion's lead"] = differences(rows.labels, risks["champion"], risks["lightgbm"], rows.patients)
    for name, figures in found.items():
        print(f"{title}, {name}: AUROC {shown(figures['auroc'])}, AUPRC {shown(figures['auprc'])}", flush=True)


def cut_for(scores: pl.DataFrame, n_alerted: int) -> float:
    """The risk that so many patients reach."""
    return scores.group_by("visit_id").agg(pl.max("risk"))["risk"].top_k(n_alerted).min()


def caught(scores: pl.DataFrame, cut: float) -> int:
    """The events with an alert within the horizon before them."""
    return scores.filter(pl.col("risk") >= cut, "has_event")["visit_id"].n_unique()


def print_catches(scores: pl.DataFrame, n_events: int, n_alerted: int) -> None:
    """The arrival times are made up, so the spread over the 24 hours of a daily run shows how much is chance."""
    hourly_cut = cut_for(scores, n_alerted)
    daily = [scores.filter(pl.col("moment").dt.hour() == hour) for hour in range(24)]
    counts = [caught(run, cut_for(run, n_alerted)) for run in daily]
    night = daily[NIGHTLY_HOUR]
    print(
        f"With {n_alerted} patients alerted, of {n_events} events {caught(scores, hourly_cut)} are caught hourly and "
        f"{counts[NIGHTLY_HOUR]} nightly.\n"
        f"By its hour, a daily run catches {min(counts)} to {max(counts)}, and {mean(counts):.1f} on average.\n"
        f"At the hourly scores' own cut, the night alerts on "
        f"{night.filter(pl.col('risk') >= hourly_cut)['visit_id'].n_unique()} and catches {caught(night, hourly_cut)}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds the warehouses")
    a, b = (parser.parse_args().data / f"physionet2019_{letter}" for letter in "ab")
    hours, visits = hospitals.snapshots_of(a, HORIZON, HOURS, a.name), hospitals.all_visits(a)["visit_id"]
    print_figures("The last fifth of A", hourly_scores(a, hours, visits.tail(len(visits) // 5), {}))

    others = {a: thinned(hours)}
    hours, visits = hospitals.snapshots_of(b, HORIZON, HOURS, b.name), hospitals.all_visits(b)["visit_id"]
    folds = (visits.shuffle(seed=0).gather_every(N_FOLDS, fold) for fold in range(N_FOLDS))
    scores = pl.concat(hourly_scores(b, hours, ids, others) for ids in folds)
    print_figures("B, with A in training", scores)
    n_events, n_alerted = len(pl.read_parquet(b / "emg_order.parquet")), int(ALERTED_SHARE * len(visits))
    for model in MODELS:
        print(f"{model}:")
        print_catches(scores.with_columns(risk=model), n_events, n_alerted)


if __name__ == "__main__":
    main()
