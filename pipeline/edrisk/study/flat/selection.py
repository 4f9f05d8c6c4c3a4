"""Decides what each column of a file is to the study, and says why."""

import shlex
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.core.small_counts import count
from edrisk.features.screen import MOST_CATEGORIES
from edrisk.study.flat import columns, suspects
from edrisk.study.flat.cells import Cells
from edrisk.study.flat.columns import Role, Variable
from edrisk.study.flat.duplicates import patient_numbers
from edrisk.study.flat.mapping import Mapping
from edrisk.study.flat.options import FileOptions
from edrisk.study.flat.repeats import PatientColumn, patient_column
from edrisk.study.flat.table import find_column, find_columns

_THE_SITE = "it names the site"
_NO_ID = ["na", "n/a", "nan", "none", "null", "unknown", "?", "-", "."]


@dataclass
class Selection:
    """The variables to use, the columns left out, and each row's patient where a column tells it."""

    used: list[Variable] = field(default_factory=list)
    # Each column that no model may see, and why.
    left_out: dict[str, str] = field(default_factory=dict)
    # By column, the variables that are used or that only the outcomes rule out. Each fold screens them anew.
    candidates: dict[str, list[Variable]] = field(default_factory=dict)
    kept: list[str] = field(default_factory=list)
    patients: pl.Series | None = None
    # The column that tells patients apart, whether or not it repeats.
    id_column: str | None = None
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def select(cells: Cells, target: str, y: np.ndarray, options: FileOptions, mapping: Mapping) -> Selection:
    """Sort the columns into those used and those left out. Raises EdriskError for an option that does not fit."""
    names = cells.table.columns
    kept = find_columns(names, options.keep, "--keep")
    group = find_column(names, options.group, "--group") if options.group else None
    if group == target:
        raise EdriskError("--group names the target. It needs the column that says which rows are one patient's.")
    site = find_column(names, options.site, "--site") if options.site else None
    if site and site in (target, group):
        raise EdriskError("--site names the target or the patient. It needs the column that says where a row is from.")
    wanted: dict[str, Role] = dict.fromkeys(find_columns(names, options.categorical, "--categorical"), "category")
    wanted |= dict.fromkeys(find_columns(names, options.numeric, "--numeric"), "number")
    chosen = Selection(left_out=dict.fromkeys(find_columns(names, options.ignore, "--ignore"), "--ignore names it"))
    chosen.left_out |= ({group: "it names the patient"} if group else {}) | {target: "it is the target"}
    chosen.left_out |= {site: _THE_SITE} if site else {}
    chosen.kept = kept

    candidates = [name for name in names if name not in chosen.left_out]
    read = cells.read(candidates) if candidates else {}
    people = age_and_sex(cells, read, wanted, mapping, chosen.notes)
    n_rows = cells.table.n_unique()
    repeated = None if group or not read else patient_column(read, y)
    for name, column in read.items():
        variables = [people[name]] if name in people else columns.as_variables(name, column, wanted.get(name))
        as_id = suspects.as_id(variables[0], column["label"], n_rows)
        if repeated == (name, True) and name not in people:
            as_id = suspects.Suspicion(suspects.AN_ID, True)
        if column["label"].n_unique() == 1 or variables[0].values.n_unique() == 1:
            chosen.left_out[name] = "it is the same in every row"
            continue
        if name in kept or not (as_id or suspects.is_follow_up(name)):
            chosen.candidates[name] = variables
        if _passes(variables[0], as_id or suspects.as_hindsight(variables[0], y, target), name in kept, chosen):
            chosen.used += variables
            chosen.notes += variables[0].notes
            chosen.warnings += placeholder_warnings(variables[0])
    _group(cells.table, group, repeated, chosen)
    return chosen


def _passes(variable: Variable, suspicion: suspects.Suspicion | None, is_kept: bool, chosen: Selection) -> bool:
    name, quoted = variable.name, shlex.quote(variable.name)
    if variable.role == "text" and is_kept:
        raise EdriskError(f"--keep: {name!r} has too many values to learn from. --categorical keeps its commonest.")
    if suspicion is None:
        return True
    if suspicion.is_left_out and not is_kept:
        chosen.left_out[name] = suspicion.why
        remedy = "" if variable.role == "text" else f" If that is wrong, add --keep {quoted}."
        chosen.warnings.append(f"“{name}” is left out, because {suspicion.why}.{remedy}")
        return False
    if suspicion.is_left_out:
        chosen.warnings.append(f"“{name}” is used at your request, though {suspicion.why}. The figures may be a leak.")
    elif not is_kept:
        chosen.warnings.append(
            f"“{name}” may reveal the outcome: {suspicion.why}. It is used; if it was recorded with hindsight, "
            f"add --ignore {quoted}."
        )
    return True


def placeholder_warnings(variable: Variable) -> list[str]:
    """A warning for each of its values that looks like a stand-in for "not measured"."""
    return [
        f"“{variable.name}” is {value} in {count(n)} rows, which looks like a placeholder. It is read as a number; "
        f"if it means “not measured”, add --missing {shlex.quote(f'{variable.name}={value}')}."
        for value, n in suspects.suspected_placeholders(variable)
    ]


def age_and_sex(
    cells: Cells, read: dict[str, pl.DataFrame], wanted: dict[str, Role], mapping: Mapping, notes: list[str]
) -> dict[str, Variable]:
    """The variables of the age and the sex, by column, where they can be read as such. Adds to `notes`."""
    free = [name for name in read if name not in wanted]
    age, sex = (next(filter(is_so, free), None) for is_so in (columns.is_age, columns.is_sex))
    found = {}
    if mapping.age:
        age = find_column(list(read), mapping.age.column, "--fuzzy, age.column")
    if age and (variable := columns.as_age(age, read[age])):
        found[age] = variable
    elif age:
        notes.append(f"“{age}” does not hold years, so it is a variable like any other.")
    if mapping.sex:
        sex = find_column(list(read), mapping.sex.column, "--fuzzy, sex.column")
        is_female, is_male = (cells.among(read[sex], values) for values in (mapping.sex.female, mapping.sex.male))
        if (is_female & is_male).any() or not (is_female | is_male).any():
            raise EdriskError("--fuzzy: sex.female and sex.male must fit different rows, and at least one.")
        sexes = pl.select(pl.when(is_female).then(pl.lit("F")).when(is_male).then(pl.lit("M"))).to_series()
        found[sex] = Variable(sex, "sex", sexes)
    elif sex and (variable := columns.as_sex(sex, read[sex])):
        found[sex] = variable
    elif sex:
        notes.append(
            f"“{sex}” does not say which value is female and which male, so it is a category. Only the fuzzy "
            "indicators need to know: see [sex] in the file of --fuzzy."
        )
    return found


def patient_ids(texts: pl.Series) -> pl.Series:
    """The ids without what a spreadsheet changes: 007 and 7.0 are both 7."""
    ids = texts.str.to_lowercase().str.replace(r"^0*([0-9]+)(?:\.0)?$", "$1")
    # A stand-in for "not identified" would tie strangers together.
    return ids.set(ids.is_in(_NO_ID).fill_null(False), None)


def _group(table: pl.DataFrame, named: str | None, repeated: PatientColumn | None, chosen: Selection) -> None:
    """Without --group, an id that repeats is taken for the patient's. Grouping in vain costs little."""
    # The coarsest first: a case's number may repeat too, within its patient's.
    ids = sorted(filter(suspects.names_patients, chosen.left_out), key=lambda name: table[name].n_unique())
    ids += [repeated.name] if repeated else []
    ids += [name for name, why in chosen.left_out.items() if why == suspects.AN_ID]
    ids = [named] if named else [name for name in ids if chosen.left_out.get(name) != _THE_SITE]
    chosen.id_column = next((name for name in ids if name in chosen.left_out), None)
    for name in ids:
        patients = patient_ids(table[name])
        n_patients = len(np.unique(patient_numbers(patients)))
        if named or MOST_CATEGORIES < n_patients < len(table):
            chosen.patients = patients
            if repeated == (name, False) and name not in chosen.left_out:
                chosen.warnings.append(
                    f"Patients seem to have several rows: those with the same “{name}” are alike in sex or outcome "
                    "too, and are kept in one fold. That may not catch them all, and the figures would then be too "
                    "good. Add the patient's id to the file, and name it with --group."
                )
                return
            chosen.notes.append(
                f"Rows with the same “{name}” are one patient's, and stay on one side of every split: "
                f"{count(len(table) - n_patients)} rows repeat a patient."
                + ("" if named else " --group names another column.")
            )
            return
