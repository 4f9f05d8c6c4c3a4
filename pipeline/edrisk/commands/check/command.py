"""edrisk check."""

import shlex
from pathlib import Path

from edrisk.clean.rules import Rules
from edrisk.commands.check import advice, survey
from edrisk.commands.check import tables as output
from edrisk.commands.check.destinations import check_destinations
from edrisk.commands.check.files import write_files
from edrisk.commands.check.units import on_units
from edrisk.core import progress, redaction
from edrisk.core.errors import EdriskError
from edrisk.core.interrupts import reraise_interrupt
from edrisk.core.storage import remove
from edrisk.extract.shown import require_shown
from edrisk.gates.suites import read_suites
from edrisk.runner.begin import begin_history
from edrisk.runner.execute import execute, finish
from edrisk.runtime import clock, engine
from edrisk.schemas.stage_order import CHECK
from edrisk.training.split import assign_parts, count_cases, masks_of, shortage
from edrisk.workspace import artifacts
from edrisk.workspace.folder import Workspace
from edrisk.workspace.run import Run
from edrisk.workspace.training_data import landmarks_of


def check(folder: Path, as_of: str | None) -> None:
    """Check every site, whatever happens to the others. A site or a destination that cannot be used is an error."""
    workspace = Workspace(folder)
    run = begin_history(workspace, clock.resolve_as_of(as_of, workspace.settings()), "check")
    failures = {}
    try:
        with run.naming_own_rules():
            rules = Rules.load(run.rules)
        _check_suites(workspace)
        for site in run.plan.sites:
            output.heading(f"Site {site}, as of {clock.show(run.plan.as_of, run.settings.timezone_of(site))}")
            try:
                _check_site(run, site, rules)
            except Exception as error:
                reraise_interrupt(error)
                failures[site] = redaction.as_ours(error)
                print("\nThis site cannot be used; the error is at the end.")
        faults = check_destinations(workspace)
        if sites := [site for site in run.plan.sites if site not in failures]:
            output.heading(f"Training on {', '.join(sites)}")
            if _can_train(run, sites) and not failures:
                options = ["-w", str(folder), *(["--as-of", as_of] if as_of else [])]
                print(f"Next: edrisk train {shlex.join(options)}")
    finally:
        finish(run)
    if failures := failures | faults:
        worst = max(failures.values(), key=lambda error: error.exit_code)
        raise type(worst)("\n".join(f"{site}: {error}" for site, error in failures.items()))


def _check_suites(workspace: Workspace) -> None:
    for suite in read_suites(workspace.root / "expectations").values():
        for own in (each for each in suite if each.own_file):
            # Great Expectations takes a second to import.
            from edrisk.gates.validation import require_runnable

            require_runnable(own)


def _check_site(run: Run, site: str, rules: Rules) -> None:
    target = run.workspace.check / site
    # An earlier check's files must not pass for this one's.
    remove(target)
    extract, *later_stages = CHECK
    source = None
    try:
        with progress.shown():
            execute(extract, run, site)
            source = survey.extracted(run, site)
            for stage in later_stages:
                execute(stage, run, site)
            found = survey.cleaned(run, site, source, rules)
            _check_shown(run, site)
    except EdriskError:
        if source:
            output.source(source, source.tables)
        raise
    finally:
        remove(artifacts.STAGED.path(run, site))
    write_files(found, target)
    if run.settings.is_synthetic:
        print("The data are synthetic.")
    output.source(source, found.tables)
    output.layouts(run.settings.sources[site])
    output.cleaning(found, run.settings.training.landmarks)
    output.files(target, run.workspace.rules)
    output.advice([*advice.on_joins(source), *advice.on_cleaning(found), *on_units(found.labels, rules.items, site)])


def _check_shown(run: Run, site: str) -> None:
    source, zone = run.settings.sources[site], run.settings.timezone_of(site)
    if source.show_columns:
        with artifacts.STAGED.connect(run, site) as db:
            ids = engine.column(db.sql("SELECT visit_id FROM visits ORDER BY visit DESC LIMIT 500"))
        require_shown(source, ids, run.folder, site=site, base=run.workspace.root, timezone=zone)


def _can_train(run: Run, sites: list[str]) -> bool:
    landmarks = landmarks_of(run, sites)
    masks = masks_of(assign_parts(landmarks, run.settings.training))
    try:
        lack = shortage(landmarks, masks)
    except EdriskError as refusal:
        print(refusal)
        return False
    if lack:
        print(f"{lack}\nUntil then, training stores a provisional model, which a person must promote.")
        return True
    cases = [f"{count_cases(landmarks.take(mask)):,} in {name}" for name, mask in masks.items()]
    print(f"There are enough events to train. Patients with an event within the horizon: {', '.join(cases)}.")
    return True
