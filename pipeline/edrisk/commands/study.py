"""edrisk study."""

import io
import logging
import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from edrisk.core import progress
from edrisk.core.errors import EdriskError
from edrisk.core.output import print_table
from edrisk.core.small_counts import MISSING
from edrisk.runtime import clock
from edrisk.study import held_out, outputs, warehouse
from edrisk.study.cohort import Cohort
from edrisk.study.conduct import Study, conduct
from edrisk.study.design import Design, Variant, default_repeats, model_names
from edrisk.study.figures import METRICS, Figures
from edrisk.study.flat import load as flat
from edrisk.study.flat.options import FileOptions
from edrisk.workspace.folder import Workspace

log = logging.getLogger("edrisk")
# A narrower terminal would fold every cell, so it gets only these beside the AUROC.
_WIDE, _SHOWN = 106, ("auprc", "accuracy", "recall", "brier")
_HELD_OUT = {
    "auroc": ("auroc", "{:.3f} ({:.2f}–{:.2f})"),
    "auprc": ("auprc", "{:.3f}"),
    "observed/predicted": ("observed_over_predicted", "{:.2f} ({:.2f}–{:.2f})"),
    "slope": ("slope", "{:.2f} ({:.2f}–{:.2f})"),
}


@dataclass(frozen=True)
class Request:
    """What both forms of the command take. None leaves the choice to the cohort."""

    out: Path | None
    models: list[str]
    folds: int
    repeats: int | None
    seed: int | None
    shuffle: bool
    by_site: bool


def study_file(path: Path, options: FileOptions, request: Request) -> None:
    """Cross-validate the models on a flat file's cohort, write the report and print the figures."""
    models, folder = model_names(request.models), request.out or Path(f"{path.resolve().stem}-study")
    outputs.require_free(folder)
    _study(flat.read_cohort(path, options), models, request, folder)


def study_workspace(root: Path, as_of: str | None, most_rows: int | None, request: Request) -> None:
    """Cross-validate the models on a workspace's sources, write the report and print the figures."""
    workspace = Workspace(root)
    settings, models = workspace.settings(), model_names(request.models)
    if request.by_site and len(settings.sources) < 2:
        raise EdriskError("--by-site needs two sites or more, and this workspace has one. Add another [sources.NAME].")
    folder = request.out or workspace.reports / "study"
    outputs.require_free(folder)
    seed = settings.training.seed if request.seed is None else request.seed
    with progress.shown():
        cohort = warehouse.read_cohort(workspace, clock.resolve_as_of(as_of, settings), most_rows, seed)
    _study(cohort, models, request, folder)


def _study(cohort: Cohort, models: tuple[str, ...], request: Request, folder: Path) -> None:
    seed = cohort.settings.seed if request.seed is None else request.seed
    cohort = replace(cohort, settings=cohort.settings.model_copy(update={"seed": seed}))
    cohort = cohort.shuffled(seed) if request.shuffle else cohort
    design = Design(models, request.folds, request.repeats or default_repeats(cohort.snapshots), seed, request.by_site)
    # Now, while stopping to act on one costs nothing. They stand below the table again.
    for warning in cohort.warnings:
        log.warning("%s", _printable(warning))
    # A folder that cannot be made must not be found out after the fitting.
    folder.mkdir(mode=0o770, parents=True, exist_ok=True)
    log.info("Cross-validating %d model(s) in %d folds.", len(models), design.folds * design.repeats)
    with progress.shown():
        study = conduct(cohort, design)
    outputs.write_outputs(study, folder)
    _print(study)
    print(f"\nReport:  {folder / outputs.REPORT_FILE}\nFigures: {folder / outputs.METRICS_FILE}")
    if study.assessments[1:] or study.assessments[0].sites:
        print(f"By {'file' if cohort.test else 'site'}: {folder / outputs.DETAIL_FILE}")


def _printable(text: str) -> str:
    """A column's name must not reach the terminal as escape sequences."""
    return "".join(character if character.isprintable() else " " for character in text)


def _print(study: Study) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal that lacks a character must not cost the table.
        sys.stdout.reconfigure(errors="replace")
    cohort, design, figures = study.cohort, study.design, study.figures
    for line in (cohort.outcome, *cohort.notes):
        print(_printable(line))
    is_wide = not sys.stdout.isatty() or shutil.get_terminal_size().columns >= _WIDE
    rows = [
        {"model": variant.model, "auroc": "{:.3f} ({:.2f}–{:.2f})".format(*own["auroc"])}
        | {metric: f"{own[metric].value:.3f}" for metric in METRICS[1:] if metric in _SHOWN or is_wide}
        for variant in study.ranked
        if (own := figures.of[variant])
    ]
    size = f"{len(cohort.snapshots):,} rows, {cohort.snapshots.labels.sum():,} cases"
    caveat = " (synthetic data: no evidence of accuracy)" if cohort.is_synthetic else ""
    print_table(pl.DataFrame(rows), f"{size}; {design.repeats} × {design.folds} folds{caveat}")
    for name, why in study.skipped.items():
        print(f"Skipped {name}: {why}.")
    _print_papers(study)
    for assessment in study.assessments:
        _print_assessment(study, assessment)
    if warnings := [*study.warnings, *cohort.warnings]:
        print("\nBefore you trust these figures:", *(f"- {_printable(warning)}" for warning in warnings), sep="\n")


def _print_assessment(study: Study, assessment: held_out.Assessment) -> None:
    def cells(figures: Figures | None, variant: Variant) -> dict[str, str]:
        return {
            title: form.format(*figures.of[variant][metric]) if figures else MISSING
            for title, (metric, form) in _HELD_OUT.items()
        }

    pooled, test, is_held_out = assessment.pooled, study.cohort.test, assessment.scheme != "cross_validation"
    best = assessment.first_of(study.ranked)
    if best and is_held_out and pooled.figures:
        rows = [
            {"model": variant.model, "cv auroc": f"{study.figures.of[variant]['auroc'].value:.3f}"}
            | cells(pooled.figures, variant)
            for variant in study.ranked
            if variant in pooled.figures.of
        ]
        title = (
            "Tested on {}: {} rows, {} cases".format(test.name, *pooled.counts) if test else "Held-out sites, pooled"
        )
        print_table(pl.DataFrame(rows), _printable(title))
    if best and assessment.sites:
        rows = [
            dict(zip(("site", "rows", "cases"), (group.site or "", *group.counts), strict=True))
            | cells(group.figures, best)
            for group in assessment.sites
        ]
        print_table(
            pl.DataFrame(rows), f"{best.model} at each site, {'held out' if is_held_out else 'cross-validated'}"
        )
    unjudged = [f"{each.site or 'Pooled'}: {each.why_not}." for each in (*assessment.sites, pooled) if each.why_not]
    for line in (*unjudged, *held_out.findings(assessment, study.ranked, study.figures)):
        print(_printable(line))


def _print_papers(study: Study) -> None:
    aurocs = [
        {"inputs": block, "protocol": protocol} | {name: own["auroc"].value for name, own in found["figures"].items()}
        for block, protocols in (study.protocols["blocks"] if study.protocols else {}).items()
        for protocol, found in protocols.items()
    ]
    if aurocs:
        print_table(pl.DataFrame(aurocs), "AUROC by the ED paper's protocol, which is hindsight, and at the landmarks")
    tests = [
        {
            "heart rate": test["variant"].heart_rate,
            "less": test["other"].model + (" (published)" if test["other"].model == test["variant"].model else ""),
            "auroc": "{:+.3f} ({:+.3f} to {:+.3f})".format(*test["difference"].figures["auroc"]),
            "p": f"{test['difference'].p:.2g}",
            "verdict": test["difference"].verdict,
        }
        for test in (study.four_way["tests"] if study.four_way else [])
    ]
    if tests:
        print_table(pl.DataFrame(tests), "fuzzy_xgb_rf against its comparators, on the same patients")
