"""Finds an input that alone nearly separates the outcome, which usually means that it was recorded with hindsight."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from edrisk.features.screen import FEWEST_VISITS
from edrisk.snapshots.frames import Snapshots

SUSPECT_AUROC = 0.95
# A mark on only some of the events, such as one ward's code for its deaths, has a modest AUROC but is never wrong.
SUSPECT_PPV, SUSPECT_SENSITIVITY = 0.95, 0.25
FEWEST_CASES = 20
MOST_PATIENTS_A_SIDE = 4_000
_VISIT_COLUMNS = ("age", "triage_level", "hours_since_arrival", "visits_past_year", "days_since_visit")
_EVERY = "any"
# Ranking all subjects at once would take a gigabyte.
_SUBJECT_GROUPS = 8


def leaks_in_periods(by_period: Mapping[str, Snapshots], seed: int) -> pl.DataFrame:
    """`find_leaks` in the training period, in the two later ones together, and in the test period: a row per subject.

    A leak that began late is diluted in the whole and absent from the training period, yet a refit learns it.
    """
    *earlier, validation, test = by_period.values()
    found = pl.concat(find_leaks(snapshots, seed) for snapshots in (*earlier, Snapshots.pool([validation, test]), test))
    return found.unique("subject", keep="first", maintain_order=True)


def find_leaks(snapshots: Snapshots, seed: int) -> pl.DataFrame:
    """subject, landmark, auroc and ppv of each suspect input, at the landmark where it is worst."""
    sample, weights = _sample(snapshots, seed)
    once = sample.rows.select("snapshot", "landmark", y="has_event", patient=sample.patients, weight=weights)
    rows = pl.concat([once, once.with_columns(landmark=pl.lit(_EVERY))]).lazy()
    y, rank = pl.col("y"), pl.col("value").rank()
    totals = rows.group_by("landmark").agg(
        cases=y.sum().cast(float), controls=(~y).sum().cast(float), n=pl.col("patient").filter(y).n_unique()
    )
    inputs = _inputs(sample).with_columns(group=pl.col("subject").hash() % _SUBJECT_GROUPS).collect()
    known = pl.concat(
        inputs.lazy()
        .filter(group=group)
        .join(rows, on="snapshot")
        .group_by("subject", "landmark")
        .agg(
            known_cases=y.sum().cast(float),
            known_controls=(~y).sum().cast(float),
            rank_sum=(rank * y).sum(),
            ppv=(pl.col("weight") * y).sum() / pl.col("weight").sum(),
            n_patients=pl.col("patient").n_unique(),
        )
        .collect()
        for group in range(_SUBJECT_GROUPS)
    ).lazy()
    k1, k0, n1, n0 = map(pl.col, ("known_cases", "known_controls", "cases", "controls"))
    wins = pl.col("rank_sum") - k1 * (k1 + 1) / 2
    # As a tree would, take the values in whichever direction, and the missing ones at whichever end, separates best.
    pairs = pl.max_horizontal(wins, k1 * k0 - wins) + pl.max_horizontal(k1 * (n0 - k0), k0 * (n1 - k1))
    is_mark = (pl.col("ppv") >= SUSPECT_PPV) & (k1 >= SUSPECT_SENSITIVITY * n1)
    return (
        known.join(totals, on="landmark")
        .filter(pl.col("n") >= FEWEST_CASES, pl.col("n_patients") >= FEWEST_VISITS, n0 > 0)
        .with_columns(auroc=(pairs + (n1 - k1) * (n0 - k0) / 2) / (n1 * n0))
        .filter((pl.col("auroc") >= SUSPECT_AUROC) | is_mark)
        .sort("auroc", "subject", "landmark", descending=[True, False, False])
        .unique("subject", keep="first", maintain_order=True)
        .select("subject", "landmark", "auroc", "ppv")
        .collect()
    )


def _sample(snapshots: Snapshots, seed: int) -> tuple[Snapshots, np.ndarray]:
    """Whole patients from each side, and how many each of their rows stands for."""
    random, patients = np.random.default_rng(seed), snapshots.patients
    is_case = np.isin(patients, patients[snapshots.labels == 1])
    weights = np.zeros(len(snapshots))
    for side in (is_case, ~is_case):
        members = np.unique(patients[side])
        drawn = random.permutation(members)[:MOST_PATIENTS_A_SIDE]
        weights[np.isin(patients, drawn)] = len(members) / max(len(drawn), 1)
    return snapshots.take(weights > 0), weights[weights > 0]


def _inputs(snapshots: Snapshots) -> pl.LazyFrame:
    values, item = snapshots.values.lazy(), "item:" + pl.col("item")
    cells = [
        *((snapshots.rows.lazy(), pl.lit(name), pl.col(name)) for name in _VISIT_COLUMNS),
        (values, item, pl.col("number")),
        (values, item + " = " + pl.col("category"), pl.lit(1)),
        (snapshots.terms.lazy(), pl.format("term:{}:{}", "kind", "term"), pl.lit(1)),
    ]
    return pl.concat(
        frame.select("snapshot", subject=subject, value=value.cast(pl.Float32)).drop_nulls()
        for frame, subject, value in cells
    )


def leak_warnings(leaks: pl.DataFrame) -> list[str]:
    """A warning for each of the first ten rows of `find_leaks`."""

    def finding(landmark: str, auroc: float) -> str:
        where = "" if landmark == _EVERY else f" at the landmark {landmark}"
        return (f"AUROC {auroc:.2f}" if auroc >= SUSPECT_AUROC else "an event nearly always follows it") + where

    return [
        f"Possible leak: “{subject.removeprefix('item:').removeprefix('term:').replace(':', ': ', 1)}” alone nearly "
        f"separates the outcome ({finding(landmark, auroc)}). Check that the source stamps it with the time when it "
        "became known, and that it does not state the outcome."
        for subject, landmark, auroc, _ in leaks.head(10).iter_rows()
    ]
