"""A file as a cohort: a snapshot per row, with an item per column."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from edrisk.core import resources
from edrisk.core.errors import EdriskError
from edrisk.core.small_counts import count
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.schemas.frames import Frame, SnapshotRows, SnapshotTerms, SnapshotValues, polars_schema
from edrisk.settings.config import BandCuts, Bands, Training
from edrisk.snapshots.frames import Snapshots
from edrisk.study.cohort import FEWEST_PATIENTS, Cohort
from edrisk.study.flat.cells import Cells
from edrisk.study.flat.columns import Variable
from edrisk.study.flat.duplicates import group_rows
from edrisk.study.flat.mapping import MappedEvaluator, Mapping, mapped_evaluator, read_mapping
from edrisk.study.flat.options import FileOptions
from edrisk.study.flat.selection import select
from edrisk.study.flat.table import find_column, read_table
from edrisk.study.flat.target import read_target
from edrisk.values.results import ValueRules

# Imputing takes time in proportion to the square of this.
MOST_VARIABLES = 300
# The fuzzy paper's four levels.
BANDS = Bands(thresholds=BandCuts(moderate=0.05, high=0.25, very_high=0.5))


def read_cohort(path: Path, options: FileOptions) -> Cohort:
    """Read the file as the options say. Raises EdriskError, with a remedy, if it cannot be studied."""
    rules, settings = FuzzyEvaluator.load(resources.RULES).rules, Training()
    mapping = read_mapping(options.fuzzy, rules) if options.fuzzy else Mapping()
    table, notes = read_table(path, options)
    target = find_column(table.columns, options.target, "--target")
    cells = Cells(table, ValueRules.load(resources.RULES), options.decimal)
    _set_placeholders(cells, target, options.missing)

    is_case, outcome = read_target(cells, target, options.positive)
    cells.table, y = table.filter(is_case.is_not_null()), is_case.drop_nulls().to_numpy()
    if min(y.sum(), (~y).sum()) < FEWEST_PATIENTS:
        raise EdriskError(
            f"{path.name} has too few cases or controls: a study needs {FEWEST_PATIENTS} of each. Check --target and "
            "--positive."
        )
    chosen = select(cells, target, y, options, mapping)
    if unknown := is_case.null_count():
        chosen.warnings.insert(0, f"{count(unknown)} rows are left out, because their “{target}” is not known.")
    _require_variables(chosen.used, chosen.warnings, settings.missing_limit)

    used = pl.DataFrame({str(n): each.values for n, each in enumerate(chosen.used)})
    grouped = group_rows(used, y, chosen.patients, options.count_duplicates)
    evaluator, mapping_notes = MappedEvaluator(rules), list[str]()
    if options.fuzzy:
        barred = [name for name, why in chosen.left_out.items() if "same in every row" not in why]
        evaluator, mapping_notes = mapped_evaluator(options.fuzzy, mapping, rules, cells, barred)
    roles = {each.name: each.role for each in chosen.used}
    return Cohort(
        name=path.name,
        outcome=outcome,
        snapshots=as_snapshots(chosen.used, y, grouped.groups).take(grouped.is_counted),
        evaluator=evaluator,
        settings=settings,
        bands=BANDS,
        warnings=chosen.warnings,
        notes=[*notes, f"The file has {len(table):,} rows.", *grouped.notes, *chosen.notes, *mapping_notes],
        why_not_fuzzy=None if options.fuzzy else "no column is mapped onto the fuzzy indicators (see --fuzzy)",
        columns=[
            {
                "name": name,
                "role": roles.get(name),
                "why": chosen.left_out.get(name),
                "missing": cells.placeholders(name),
            }
            for name in table.columns
        ],
        item_names={each.role: each.name for each in chosen.used if each.role in ("age", "sex")},
    )


def _set_placeholders(cells: Cells, target: str, given: Sequence[str]) -> None:
    """A value without a column is a placeholder everywhere but in the target."""
    names = cells.table.columns
    for text in given:
        # A name may hold an equals sign, and so may a comparison.
        column, sign, value = text.replace(">=", "≥").replace("<=", "≤").rpartition("=")
        column, value = (part.replace("≥", ">=").replace("≤", "<=").strip() for part in (column, value))
        if not value:
            raise EdriskError(f"--missing {text!r} has no value. Write COLUMN=VALUE, as in cholesterol=0.")
        for name in [find_column(names, column, "--missing")] if sign else [n for n in names if n != target]:
            cells.set_missing(name, value)


def _require_variables(used: Sequence[Variable], warnings: Sequence[str], missing_limit: float) -> None:
    if len(used) > MOST_VARIABLES:
        raise EdriskError(f"A study takes {MOST_VARIABLES} variables, and the file has {len(used)}. Export fewer.")
    if not any(each.values.null_count() < missing_limit * len(each.values) for each in used):
        raise EdriskError(
            " ".join(["No column is left to learn from: each is left out, constant or mostly missing.", *warnings[:5]])
        )


def as_snapshots(variables: Sequence[Variable], y: np.ndarray, groups: np.ndarray) -> Snapshots:
    """A snapshot per row, with its group as the patient.

    A flat file has no times, so whatever a warehouse derives from them is missing, and is screened out.
    """
    positions = pl.int_range(len(y), eager=True).alias("snapshot")
    rows = positions.to_frame().with_columns(
        site=pl.lit(""),
        visit_id=positions.cast(pl.String),
        patient_id=pl.Series(groups).cast(pl.String),
        landmark=pl.lit(""),
        has_event=pl.Series(y),
        **{each.role: each.values for each in variables if each.role in ("age", "sex")},
    )
    values = [
        _filled(
            pl.DataFrame({"snapshot": positions, "item": each.name, each.role: each.values}).drop_nulls(),
            SnapshotValues,
        )
        for each in variables
        if each.role in ("number", "category")
    ]
    no_values, no_terms = (pl.DataFrame(schema=polars_schema(frame)) for frame in (SnapshotValues, SnapshotTerms))
    return Snapshots(_filled(rows, SnapshotRows), pl.concat([no_values, *values]), no_terms)


def _filled(frame: pl.DataFrame, schema: type[Frame]) -> pl.DataFrame:
    return frame.select(
        (pl.col(name) if name in frame.columns else pl.lit(None)).cast(kind).alias(name)
        for name, kind in polars_schema(schema).items()
    )
