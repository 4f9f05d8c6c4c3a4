"""A file's variables as snapshots, and the leak screen that picks among them in each fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.schemas.frames import Frame, SnapshotRows, SnapshotTerms, SnapshotValues, polars_schema
from edrisk.snapshots.frames import Snapshots
from edrisk.study.flat.columns import BETWEEN_TERMS, Variable
from edrisk.study.flat.selection import Selection
from edrisk.study.flat.suspects import as_hindsight


@dataclass(frozen=True)
class FoldScreen:
    """A `cohort.LeakScreen` for a file, whose snapshots have their row numbers as visit ids."""

    chosen: Selection
    target: str

    def __call__(self, snapshots: Snapshots, is_train: np.ndarray) -> tuple[Snapshots, set[str]]:
        """The snapshots with the columns that pass on the training rows, and those judged otherwise on all rows."""
        rows, y = snapshots.rows["visit_id"].cast(pl.Int64), snapshots.labels[is_train] == 1

        def passes(variable: Variable) -> bool:
            seen = replace(variable, values=variable.values.gather(rows.filter(is_train)))
            suspicion = None if variable.name in self.chosen.kept else as_hindsight(seen, y, self.target)
            return not (suspicion and suspicion.is_left_out)

        passing = {name: own for name, own in self.chosen.candidates.items() if passes(own[0])}
        disputed = set(passing) ^ (set(self.chosen.candidates) - set(self.chosen.left_out))
        if not disputed:
            return snapshots, disputed
        variables = [replace(each, values=each.values.gather(rows)) for own in passing.values() for each in own]
        if all(each.role == "terms" for each in variables):
            raise EdriskError(f"In one fold {min(disputed)!r} looks like a leak, and no column is left. See --keep.")
        return _with_variables(snapshots.rows, variables), disputed


def as_table(variables: Sequence[Variable]) -> pl.DataFrame:
    """What the models see of each row, at their precision, for telling copies."""
    return pl.DataFrame({str(n): each.values for n, each in enumerate(variables)}).cast({pl.Float64: pl.Float32})


def with_people(rows: pl.DataFrame, variables: Sequence[Variable]) -> pl.DataFrame:
    """The rows with the columns `age` and `sex`, which are null if no variable has the role."""
    blank = rows.with_columns(age=pl.lit(None, pl.Float64), sex=pl.lit(None, pl.String))
    return blank.with_columns(each.values.alias(each.role) for each in variables if each.role in ("age", "sex"))


def as_snapshots(
    variables: Sequence[Variable], y: np.ndarray, groups: np.ndarray, sites: pl.Series | None = None, start: int = 0
) -> Snapshots:
    """A snapshot per row, with its group as the patient. Visits and patients are numbered from `start`.

    A flat file has no times, so whatever a warehouse derives from them is missing, and is screened out.
    """
    positions = pl.int_range(len(y), eager=True).alias("snapshot")
    rows = positions.to_frame().with_columns(
        site=pl.lit("") if sites is None else sites,
        visit_id=(positions + start).cast(pl.String),
        patient_id=pl.Series(groups + start).cast(pl.String),
        landmark=pl.lit(""),
        has_event=pl.Series(y),
    )
    return _with_variables(rows, variables)


def _with_variables(rows: pl.DataFrame, variables: Sequence[Variable]) -> Snapshots:
    values = [
        _filled(
            rows.select("snapshot", item=pl.lit(each.name), **{each.role: each.values}).drop_nulls(), SnapshotValues
        )
        for each in variables
        if each.role in ("number", "category")
    ]
    lists = [
        rows.select("snapshot", kind=pl.lit("diagnosis"), term=each.values.str.split(BETWEEN_TERMS))
        for each in variables
        if each.role == "terms"
    ]
    terms = [_filled(each.explode("term").filter(pl.col("term") != ""), SnapshotTerms) for each in lists]
    empty = Snapshots.of_rows(_filled(with_people(rows, variables), SnapshotRows))
    all_terms = pl.concat([empty.terms, *terms]).unique(maintain_order=True)
    return Snapshots(empty.rows, pl.concat([empty.values, *values]), all_terms)


def _filled(frame: pl.DataFrame, schema: type[Frame]) -> pl.DataFrame:
    return frame.select(
        (pl.col(name) if name in frame.columns else pl.lit(None)).cast(kind).alias(name)
        for name, kind in polars_schema(schema).items()
    )
