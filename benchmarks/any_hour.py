"""Measures the champion at every hour of the stays in the two hospitals of physionet2019.

    python -m benchmarks.any_hour DATA_FOLDER

`edrisk train` runs on default settings with a horizon of 12 hours: on the first four fifths of A, and in three folds on
all of A with two thirds of B. The stored versions score each whole hour of the stays that were kept out.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks import hospitals
from benchmarks.accuracy import shown
from edrisk.evaluation.metrics import intervals
from edrisk.snapshots.frames import Snapshots

HORIZON, HOURS, N_FOLDS = "12h", [f"{hour}h" for hour in range(1, 49)], 3
ALERTED_SHARE, NIGHTLY_HOUR = 0.1, 2


def hourly_scores(folder: Path, held_out: pl.Series, others: Mapping[str, Path], root: Path) -> pl.DataFrame:
    rest = hospitals.all_visits(folder).filter(~pl.col("visit_id").is_in(held_out.implode()))["visit_id"]
    known = hospitals.write_part(folder, rest, root / "known")
    workspace = hospitals.configure(root, {"main": known, **others}, HORIZON)
    version = hospitals.train(workspace)
    unseen = hospitals.snapshots_of(hospitals.write_part(folder, held_out, root / "unseen"), HORIZON, HOURS)
    scorer, inputs = hospitals.stored(workspace, version, unseen)
    return unseen.rows.with_columns(risk=scorer.risk(inputs, scorer.champion))


def print_figures(title: str, scores: pl.DataFrame) -> None:
    rows = Snapshots.of_rows(scores)
    figures = intervals(rows.labels, scores["risk"].to_numpy(), rows.patients)
    print(f"{title}: AUROC {shown(figures['auroc'])}, AUPRC {shown(figures['auprc'])}", flush=True)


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
    with TemporaryDirectory() as scratch:
        visits = hospitals.all_visits(a)["visit_id"]
        print_figures("The last fifth of A", hourly_scores(a, visits.tail(len(visits) // 5), {}, Path(scratch, "a")))
        visits = hospitals.all_visits(b)["visit_id"].shuffle(seed=0)
        folds = (visits.gather_every(N_FOLDS, fold) for fold in range(N_FOLDS))
        scores = pl.concat(hourly_scores(b, ids, {"a": a}, Path(scratch, f"b{n}")) for n, ids in enumerate(folds))
    print_figures("B, with A in training", scores)
    print_catches(scores, len(pl.read_parquet(b / "emg_order.parquet")), int(ALERTED_SHARE * len(visits)))


if __name__ == "__main__":
    main()
