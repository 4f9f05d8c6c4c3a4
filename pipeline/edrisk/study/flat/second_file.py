"""Reads the file of --test-file by what was learned from the first. Nothing in it changes the first file's cohort."""

import re
import shlex
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.core.small_counts import count, is_small
from edrisk.extract.files import name_key
from edrisk.study.cohort import FEWEST_PATIENTS, Cohort, SecondFile, fewest_of_an_outcome
from edrisk.study.flat.alignment import read_alike
from edrisk.study.flat.cells import Cells
from edrisk.study.flat.columns import Role, Variable
from edrisk.study.flat.duplicates import copies_of, group_rows
from edrisk.study.flat.mapping import MappedEvaluator, Mapping, mapped_evaluator
from edrisk.study.flat.options import FileOptions
from edrisk.study.flat.rows import as_snapshots, as_table, with_people
from edrisk.study.flat.selection import Selection, age_and_sex, patient_ids
from edrisk.study.flat.table import find_columns, read_table, renamed
from edrisk.study.flat.target import read_test_target
from edrisk.study.sites import ids_across_sites

_MOST_LISTED = 10


class FirstFile(NamedTuple):
    """How the first file was read. `written_names` are its columns' names before --names."""

    cells: Cells
    written_names: list[str]
    has_header: bool
    target: str
    chosen: Selection
    mapping: Mapping


def with_test_file(cohort: Cohort, first: FirstFile, path: Path, options: FileOptions) -> Cohort:
    """The cohort with its `test`. Raises EdriskError, which names the file and its own options, if it does not fit."""
    try:
        return _with_test_file(cohort, first, path, options)
    except EdriskError as error:
        # The readers are the first file's, and name its options.
        message = re.sub(r"--(no-)?(header|names|encoding|sheet|decimal|positive)\b", r"--\1test-\2", str(error))
        message = message.replace(" and give --target as a position, such as 14 or last", "")
        if "matched by name" in message and not first.has_header and options.names is None:
            message += " The first file has no header: --names names its columns."
        raise EdriskError(f"--test-file {path.name}: {message}") from None


def _with_test_file(cohort: Cohort, first: FirstFile, path: Path, options: FileOptions) -> Cohort:
    table, notes = _aligned_table(first, path, options)
    cells, warnings = first.cells.for_table(table, options.test_decimal), []
    _require_columns(first, cells, cohort.settings.missing_limit)
    is_case = read_test_target(first.cells, cells, first.target, options.positive, options.test_positive)
    cells.table, y = table.filter(is_case.is_not_null()), is_case.drop_nulls().to_numpy()
    if unknown := is_case.null_count():
        warnings.append(f"{count(unknown)} rows are left out, because their “{first.target}” is not known.")
    variables = _variables(first, cells, find_columns(table.columns, options.test_as_is, "--test-as-is"), warnings)

    patients, is_known_patient = _known_patients(first, cells.table, variables, warnings)
    grouped = group_rows(as_table(variables), y, patients, options.count_duplicates)
    is_copy, are_copies = copies_of(as_table(first.chosen.used), as_table(variables))
    is_seen = np.isin(grouped.groups, grouped.groups[is_known_patient | (is_copy & are_copies)])
    # Beside the rows that are judged, the file's would give away a few that are left out.
    n_seen = int(is_seen.sum())
    total = "" if is_small(n_seen) else f"{len(y):,} "
    seen = (
        f"{count(n_seen, len(y))} of its {total}rows are left out, because the first file has the same "
        f"patient{f' by “{first.chosen.id_column}”' if is_known_patient.any() else ''} or an identical row."
    )
    if is_seen.any():
        warnings.insert(0, seen)
    if is_copy.any() and not are_copies:
        warnings.append(
            f"{count(int(is_copy.sum()), len(y))} rows are identical to one in the first file, as different patients' "
            "would be with columns this coarse. They count, so make sure that no patient is in both files."
        )
    start = len(first.cells.table)
    snapshots = as_snapshots(variables, y, grouped.groups, start=start).take(grouped.is_counted & ~is_seen)
    if fewest_of_an_outcome(snapshots) < FEWEST_PATIENTS:
        cause = seen if is_seen.any() else "Check --positive; duplicates count once."
        raise EdriskError(f"A test needs {FEWEST_PATIENTS} patients with the outcome and as many without it. {cause}")

    evaluator = cohort.evaluator
    if options.fuzzy and isinstance(evaluator, MappedEvaluator):
        own, said = mapped_evaluator(options.fuzzy, first.mapping, evaluator.rules, cells, (), start)
        values, terms = pl.concat([evaluator.values, own.values]), pl.concat([evaluator.terms, own.terms])
        evaluator, notes = replace(evaluator, values=values, terms=terms), notes + said
    if options.test_positive:
        notes.append(f"A case is a row whose “{first.target}” is {' or '.join(options.test_positive)}.")
    return replace(
        cohort,
        test=SecondFile(path.name, snapshots),
        evaluator=evaluator,
        notes=[
            *cohort.notes,
            f"The test file has {len(table):,} rows.",
            *(f"In it: {n}" for n in notes + grouped.notes),
        ],
        warnings=[*cohort.warnings, *(f"Test file: {warning}" for warning in warnings)],
    )


def _aligned_table(first: FirstFile, path: Path, options: FileOptions) -> tuple[pl.DataFrame, list[str]]:
    """The file's cells under the first file's names and in its order. A column that it lacks is empty."""
    names = first.cells.table.columns
    own = FileOptions(
        first.target,
        encoding=options.test_encoding or options.encoding,
        sheet=options.test_sheet or options.sheet,
        header=options.test_header,
    )
    table, has_header = read_table(path, own)
    if options.test_names is not None:
        table = renamed(table, options.test_names)
    elif not has_header and (first.has_header or table.width != len(names)):
        raise EdriskError("It has no header, so its columns cannot be matched by name. Name them with --names.")
    elif set(map(name_key, table.columns)) >= set(map(name_key, first.written_names)):
        # It is headed like the first file, so --names applies to it too.
        return _matched(table, dict(zip(names, first.written_names, strict=True)))
    return _matched(table, dict(zip(names, names, strict=True)))


def _matched(table: pl.DataFrame, written: dict[str, str]) -> tuple[pl.DataFrame, list[str]]:
    found = {}
    for name, given in written.items():
        alike = [each for each in table.columns if each == given or name_key(each) == name_key(given) != ""]
        alike = [each for each in alike if each == given or each not in written.values()]
        # A repeated name has an apostrophe added.
        if len(alike) > 1 and (given not in alike or f"{given}'" in alike):
            raise EdriskError(f"The columns {' and '.join(map(repr, alike))} both fit {name!r}. Remove one.")
        if alike:
            found[name] = given if given in alike else alike[0]
    empty = pl.Series([None] * len(table), dtype=pl.String)
    aligned = pl.DataFrame({name: table[found[name]] if name in found else empty for name in written})
    extra = [name for name in table.columns if name not in found.values()]
    return aligned, [f"The first file lacks {_listed(extra)}, so no model sees that."] if extra else []


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(repr(name[:60]) for name in names[:_MOST_LISTED]) + more


def _used_columns(chosen: Selection) -> dict[str, list[Variable]]:
    return {name: own for name, own in chosen.candidates.items() if name not in chosen.left_out}


def _require_columns(first: FirstFile, cells: Cells, missing_limit: float) -> None:
    """Imputing a whole column would judge another model than the one that was fitted."""
    used = _used_columns(first.chosen).items()
    needed = [name for name, (own, *_) in used if own.values.null_count() < missing_limit * len(own.values)]
    absent = [name for name, read in cells.read([first.target, *needed]).items() if not read["label"].count()]
    if absent:
        ignoring = f", or study without with --ignore {shlex.quote(','.join(absent))}"
        raise EdriskError(
            f"It has no column, or no value, for {_listed(absent)}. Columns are matched by name: give its own the "
            f"first file's names with --names{'' if first.target in absent else ignoring}."
        )


def _variables(first: FirstFile, cells: Cells, as_is: list[str], warnings: list[str]) -> list[Variable]:
    used = _used_columns(first.chosen)
    ours, theirs = (
        first.cells.read(list(used)),
        cells.read(cells.table.columns if first.mapping != Mapping() else list(used)),
    )
    roles: dict[str, Role] = {name: own[0].role for name, own in used.items() if own[0].role not in ("age", "sex")}
    persons, variables = age_and_sex(cells, theirs, roles, first.mapping, []), []
    for name, own in used.items():
        if not theirs[name]["label"].count():
            variables += [replace(each, values=each.values.clear(len(cells.table))) for each in own]
            continue
        read, said = read_alike(own, ours[name], theirs[name], persons.get(name), name in as_is)
        variables += read
        warnings += said
    return variables


def _known_patients(
    first: FirstFile, table: pl.DataFrame, variables: list[Variable], warnings: list[str]
) -> tuple[pl.Series | None, np.ndarray]:
    """Each row's patient, and whether the first file has that patient too."""
    name, nobody = first.chosen.id_column, np.zeros(len(table), bool)
    if name is None:
        return None, nobody
    if not table[name].count():
        warnings.append(f"It has no “{name}”, so a patient who is in both files is found only by an identical row.")
        return None, nobody
    files = {"first": (first.cells.table, first.chosen.used), "test": (table, variables)}
    rows = pl.concat(
        with_people(pl.select(patient_id=patient_ids(cells[name]), site=pl.lit(file)), used)
        for file, (cells, used) in files.items()
    )
    ids, said = ids_across_sites(rows)
    if said:
        warnings.append(
            f"Rows with the same “{name}” in both files differ in age or sex, and count as different patients."
        )
    ours, theirs = ids[: -len(table)], ids[-len(table) :]
    return theirs, theirs.is_in(ours.drop_nulls().implode()).fill_null(False).to_numpy()
