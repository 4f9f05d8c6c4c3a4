"""How inputs and scores have moved, on live nights, since the nights nearest to the model's training."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise

import polars as pl

from edrisk.core.small_counts import FEWEST_SHOWN
from edrisk.core.storage import FORMAT_VERSION, atomically
from edrisk.monitoring.nights import Night, read_risks
from edrisk.snapshots.frames import Snapshots
from edrisk.workspace import artifacts
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions.card import Card

N_NIGHTS = 28
CHARTED = timedelta(weeks=26)
# A shift counts when it is this many standard deviations, and too large for chance among hundreds of inputs.
SMALLEST_SHIFT = 0.3
_STANDARD_ERRORS = 4
_FEWEST_COMPARED = 30

_SUBJECT = ("kind", "subject")
_PERSON = ("age", "triage_level", "hours_since_arrival")
# Of `n_scores` on a night, `n` had a value. `total` and `squares` sum those values, on a scale that tames long tails.
# `n_new` are those of `n` whom the night before did not list, so that a long stay adds up to one patient.
_SUMS = pl.Schema(
    {
        "run_id": str,
        "kind": str,
        "subject": str,
        "n_scores": int,
        "n": int,
        "n_new": int,
        "total": float,
        "squares": float,
    }
)


@dataclass(frozen=True)
class Drift:
    """The `recent` nights against the `reference` ones.

    `shifts` has a row per subject, the clearest first; `weekly` has one per subject and week.
    """

    reference: Sequence[Night]
    recent: Sequence[Night]
    shifts: pl.DataFrame
    weekly: pl.DataFrame


def measure_drift(workspace: Workspace, site: str, live: Sequence[Night], card: Card) -> Drift:
    """Compare the latest live nights with as many nearest to the model's training, at most N_NIGHTS of each.

    `live` has one night a day, in order, and is not empty. Each night's sums are stored under monitoring/.
    """
    size = min(N_NIGHTS, len(live) // 2)
    recent = live[len(live) - size :]
    nearest = sorted(live[: len(live) - size], key=lambda night: abs(night.as_of - card.as_of))[:size]
    reference = sorted(nearest, key=lambda night: night.as_of)
    charted = [night for night in live if night.as_of > live[-1].as_of - CHARTED]
    before = {night.run_id: earlier for earlier, night in pairwise(live)}
    sums = _sums(workspace, site, {night.run_id: night for night in (*reference, *recent, *charted)}, before)
    # An item's name is safe to show only once many patients have had it, as is true of those that the model knows.
    sums = sums.filter((pl.col("kind") != "item") | pl.col("subject").is_in(list(card.items)))
    # Another model's risks would differ for that reason alone.
    ours = [night.run_id for night in live if night.version == card.version]
    sums = sums.filter((pl.col("kind") != "risk") | pl.col("run_id").is_in(ours))

    def pooled(nights: Sequence[Night]) -> pl.DataFrame:
        return _pooled(sums.filter(pl.col("run_id").is_in([night.run_id for night in nights])), sums)

    weeks: dict[int, list[Night]] = {}
    for night in charted:
        weeks.setdefault((live[-1].as_of - night.as_of).days // 7, []).append(night)
    baseline = pooled(reference)
    weekly = (_shifts(pooled(week), baseline).with_columns(week=week[-1].as_of.date()) for week in weeks.values())
    return Drift(reference, recent, _shifts(pooled(recent), baseline), pl.concat(weekly))


def _sums(workspace: Workspace, site: str, nights: dict[str, Night], before: dict[str, Night]) -> pl.DataFrame:
    """Each night is summed once, and its sums outlast its record."""
    path = workspace.monitoring / site / "inputs.parquet"
    stored = pl.read_parquet(path, glob=False) if path.exists() else _SUMS.to_frame()
    # Release 0.1.0 did not tell new patients apart.
    stored = stored.with_columns(n_new=stored.get_column("n_new", default=stored["n"])).select(*_SUMS)
    stored = stored.filter(pl.col("run_id").is_in(list(nights)))
    new = sorted(set(nights) - set(stored["run_id"]))
    sums = pl.concat([stored, *(_sum_night(workspace, site, nights[run_id], before.get(run_id)) for run_id in new)])
    with atomically(path) as draft:
        sums.write_parquet(draft, metadata={"format_version": str(FORMAT_VERSION)})
    return sums


def _sum_night(workspace: Workspace, site: str, night: Night, before: Night | None) -> pl.DataFrame:
    listed = read_risks(workspace, site, before.as_of)["visit_id"] if before else pl.Series(dtype=pl.String)

    def sums(rows: pl.DataFrame, kind: str, subject: str, value: pl.Expr, n_scores: int) -> pl.DataFrame:
        x, is_new = pl.col("x"), ~pl.col("visit_id").is_in(listed.implode())
        tamed = rows.select(subject=subject, x=value, is_new=is_new).group_by("subject")
        added = tamed.agg(n=x.count(), n_new=x.filter("is_new").count(), total=x.sum(), squares=x.pow(2).sum())
        whole = added.with_columns(run_id=pl.lit(night.run_id), kind=pl.lit(kind), n_scores=n_scores)
        return whole.select(*_SUMS).cast(_SUMS)

    scores = read_risks(workspace, site, night.as_of).drop_nulls("risk")
    parts = [sums(scores, "risk", "status", (pl.col("risk") / (1 - pl.col("risk"))).log(), len(scores))]
    if (folder := artifacts.SNAPSHOTS.kept_in(workspace.runs / night.run_id)).exists():
        snapshots = Snapshots.load(folder)
        people = snapshots.rows.unpivot(_PERSON, index="visit_id", value_name="number")
        values = snapshots.values.join(snapshots.rows["snapshot", "visit_id"], on="snapshot")
        number = pl.col("number").cast(pl.Float64).arcsinh()
        parts += [
            sums(people, "person", "variable", number, len(snapshots)),
            sums(values, "item", "item", number, len(snapshots)),
        ]
    return pl.concat(parts)


def _pooled(sums: pl.DataFrame, every: pl.DataFrame) -> pl.DataFrame:
    """A row for each subject of `every`, so that an item that has vanished is seen to."""
    scores = sums.unique(["kind", "run_id"]).group_by("kind").agg(pl.sum("n_scores"))
    added = sums.group_by(_SUBJECT).agg(pl.sum("n", "n_new", "total", "squares"))
    rows = every.select(_SUBJECT).unique().join(scores, on="kind").join(added, on=_SUBJECT, how="left").fill_null(0)
    mean = pl.col("total") / pl.col("n")
    return rows.select(
        *_SUBJECT, "n_scores", "n", "n_new", mean=mean, variance=pl.col("squares") / pl.col("n") - mean**2
    )


def _shifts(now: pl.DataFrame, baseline: pl.DataFrame) -> pl.DataFrame:
    """`shift` is the change of the mean in standard deviations; `share_shift` is Cohen's h of the share measured."""

    def both(name: str) -> tuple[pl.Expr, pl.Expr]:
        return pl.col(name), pl.col(f"{name}_before")

    def in_errors(change: str, size: str) -> pl.Expr:
        return pl.col(change).abs() / pl.sum_horizontal(1 / each for each in both(size)).sqrt()

    def is_clear(change: str, size: str) -> pl.Expr:
        is_large = (pl.col(change).abs() >= SMALLEST_SHIFT) & (in_errors(change, size) >= _STANDARD_ERRORS)
        return (is_large & (pl.min_horizontal(both(size)) >= _FEWEST_COMPARED)).fill_null(False)

    def angle(suffix: str) -> pl.Expr:
        return 2 * (pl.col(f"n{suffix}") / pl.col(f"n_scores{suffix}")).sqrt().arcsin()

    def typical(mean: pl.Expr) -> pl.Expr:
        return pl.when(has_enough).then(pl.when(is_risk).then(1 / (1 + (-mean).exp())).otherwise(mean.sinh()))

    is_risk = pl.col("kind") == "risk"
    spread = pl.mean_horizontal(both("variance")).clip(1e-12).sqrt()
    # The mean of fewer values would be close to one patient's.
    has_enough = pl.min_horizontal(both("n_new")) >= FEWEST_SHOWN
    return (
        now.join(baseline, on=_SUBJECT, suffix="_before")
        .with_columns(
            shift=pl.when(has_enough).then((pl.col("mean") - pl.col("mean_before")) / spread),
            share_shift=pl.when(~is_risk).then(angle("") - angle("_before")),
        )
        .with_columns(
            typical=typical(pl.col("mean")),
            typical_before=typical(pl.col("mean_before")),
            is_compared=pl.max_horizontal(both("n")) >= _FEWEST_COMPARED,
            has_drifted=is_clear("shift", "n") | is_clear("share_shift", "n_scores"),
            is_large=(pl.max_horizontal(pl.col("shift", "share_shift").abs()) >= SMALLEST_SHIFT).fill_null(False),
            clarity=pl.max_horizontal(in_errors("shift", "n"), in_errors("share_shift", "n_scores")),
        )
        .sort("has_drifted", "clarity", "subject", descending=[True, True, False], nulls_last=True)
    )
