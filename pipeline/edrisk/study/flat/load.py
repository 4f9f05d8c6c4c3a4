"""A file as a cohort: a snapshot per row, with an item per column."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from edrisk.core import resources
from edrisk.core.errors import EdriskError
from edrisk.core.small_counts import count, is_small
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.settings.config import BandCuts, Bands, Training
from edrisk.study.cohort import FEWEST_PATIENTS, Cohort
from edrisk.study.flat.alignment import sites_apart
from edrisk.study.flat.cells import Cells
from edrisk.study.flat.columns import Variable
from edrisk.study.flat.duplicates import group_rows
from edrisk.study.flat.mapping import MappedEvaluator, Mapping, mapped_evaluator, read_mapping
from edrisk.study.flat.options import FileOptions
from edrisk.study.flat.rows import FoldScreen, as_snapshots, as_table, with_people
from edrisk.study.flat.second_file import FirstFile, with_test_file
from edrisk.study.flat.selection import select
from edrisk.study.flat.table import find_column, read_table, renamed
from edrisk.study.flat.target import read_target
from edrisk.study.sites import MOST_SITES, NO_SITE, ids_across_sites
from edrisk.values.results import ValueRules

# Imputing takes time in proportion to the square of this.
MOST_VARIABLES = 300
# The fuzzy paper's four levels.
BANDS = Bands(thresholds=BandCuts(moderate=0.05, high=0.25, very_high=0.5))


def read_cohort(path: Path, options: FileOptions) -> Cohort:
    """Read the file as the options say. Raises EdriskError, with a remedy, if it cannot be studied."""
    rules, settings = FuzzyEvaluator.load(resources.RULES).rules, Training()
    mapping = read_mapping(options.fuzzy, rules) if options.fuzzy else Mapping()
    written, has_header = read_table(path, options)
    table, notes = renamed(written, options.names), []
    if not has_header and options.header is None and options.names is None:
        notes.append(
            f"The first row holds values, so the columns are called column_1 to column_{table.width}. "
            "--names names them."
        )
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

    sites = _sites(cells, find_column(table.columns, options.site, "--site")) if options.site else None
    patients = chosen.patients
    if sites is not None:
        chosen.warnings[:0] = sites_apart(chosen.used, sites)
    if sites is not None and patients is not None:
        patients, said = ids_across_sites(
            with_people(pl.DataFrame({"site": sites, "patient_id": patients}), chosen.used)
        )
        chosen.notes += said
    grouped = group_rows(as_table(chosen.used), y, patients, options.count_duplicates)
    evaluator, mapping_notes = MappedEvaluator(rules), list[str]()
    if options.fuzzy:
        barred = [name for name, why in chosen.left_out.items() if "same in every row" not in why]
        evaluator, mapping_notes = mapped_evaluator(options.fuzzy, mapping, rules, cells, barred)
    roles = {each.name: each.role for each in chosen.used}
    # Beside the study's rows, the file's would give away a few that are left out.
    size = [] if is_small(unknown, int((~grouped.is_counted).sum())) else [f"The file has {len(table):,} rows."]
    cohort = Cohort(
        name=path.name,
        outcome=outcome,
        snapshots=as_snapshots(chosen.used, y, grouped.groups, sites).take(grouped.is_counted),
        evaluator=evaluator,
        settings=settings,
        bands=BANDS,
        warnings=chosen.warnings,
        notes=[*notes, *size, *grouped.notes, *chosen.notes, *mapping_notes],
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
        sites=[] if sites is None else sorted(sites.unique()),
        leak_screen=FoldScreen(chosen, target),
    )
    if options.test_file is None:
        return cohort
    first = FirstFile(cells, written.columns, has_header, target, chosen, mapping)
    return with_test_file(cohort, first, options.test_file, options)


def _sites(cells: Cells, name: str) -> pl.Series:
    """Each row's site. Spellings that differ only in case or spacing are one site, under the first of them."""
    column = cells.read([name])[name]
    if column["label"].drop_nulls().n_unique() > MOST_SITES:
        raise EdriskError(f"--site: {name!r} has more than {MOST_SITES} values. Name the sites' column, or merge some.")
    spelled = pl.first("text").over("label").str.slice(0, 100)
    return column.select(pl.when(pl.col("label").is_not_null()).then(spelled).fill_null(NO_SITE)).to_series()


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
    if not any(each.values.null_count() < missing_limit * len(each.values) for each in used if each.role != "terms"):
        raise EdriskError(
            " ".join(
                ["No column is left to learn from: each is left out, constant, text or mostly missing.", *warnings[:5]]
            )
        )
