"""Feeds a stored model from rows that were cleaned for another, always through its own rules."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from duckdb import DuckDBPyConnection

from edrisk.clean import site as cleaning
from edrisk.clean.conventions import Conventions
from edrisk.clean.rules import Rules
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.inputs import Inputs
from edrisk.runtime import engine
from edrisk.runtime.local_disk import scratch_folder
from edrisk.snapshots import build
from edrisk.snapshots.frames import Snapshots
from edrisk.workspace import artifacts
from edrisk.workspace.run import Run
from edrisk.workspace.versions.card import Card, changed_rules
from edrisk.workspace.versions.store import load_scorer


def inputs_for(card: Card, run: Run, site: str, snapshots: Snapshots, conventions: Conventions) -> Inputs:
    """The stored model's inputs for the same visits at the same moments, in the same order.

    `snapshots` were read by `conventions`. They are built again if the model's rules or decimal marks differ.
    """
    rules, own_conventions = run.workspace.rules_of(card.version), card.sites[site].conventions
    marks_differ = any(
        mark and mark != conventions.decimal_marks.get(t) for t, mark in own_conventions.decimal_marks.items()
    )
    if marks_differ or changed_rules(rules, run.rules):
        with _cleaned_again(run, site, rules, own_conventions) as db:
            build.choose_rows(db, snapshots.rows)
            snapshots = build.at_moments(db, site)
    return Inputs.of(snapshots, load_scorer(run.workspace, card.version).recipe, FuzzyEvaluator.load(rules))


@contextmanager
def _cleaned_again(run: Run, site: str, rules: Path, conventions: Conventions) -> Iterator[DuckDBPyConnection]:
    """A copy of the staged raw rows, so that the run's own clean tables stay untouched."""
    with scratch_folder(run.site_folder(site)) as scratch, engine.connect(scratch / "again.duckdb") as db:
        with artifacts.STAGED.connect(run, site) as staged:
            for table in artifacts.STAGED.tables["extract"]:
                db.from_arrow(staged.table(table).to_arrow_reader()).create(table)
        # Cleaning has added its own.
        db.execute("DELETE FROM rejects")
        cleaning.clean(
            db, Rules.load(rules), run.settings.sources[site], run.plan.as_of, conventions, run.plan.window_start
        )
        yield db
