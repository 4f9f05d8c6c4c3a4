"""A workspace's sources as a cohort. They are staged as for `edrisk check`, which blocks no run and leaves no file."""

from dataclasses import replace
from datetime import datetime

import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.clean.rules import Rules
from edrisk.core.resources import read_sql
from edrisk.evaluation.leaks import find_leaks, leak_warnings
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.prior_rules import load_prior
from edrisk.runner.begin import begin_history
from edrisk.runner.execute import execute_all, finish
from edrisk.runtime import clock, engine
from edrisk.schemas.stage_order import CHECK
from edrisk.settings.base import format_duration
from edrisk.snapshots import build
from edrisk.snapshots.frames import Snapshots
from edrisk.study.cohort import Cohort
from edrisk.study.sites import ids_across_sites
from edrisk.text.events import EventRules
from edrisk.training.sample import room_in_a_period
from edrisk.workspace import artifacts
from edrisk.workspace.folder import Workspace
from edrisk.workspace.run import Run
from edrisk.workspace.training_data import items_per_visit, landmarks_of, with_values

# Beyond this, more rows narrow the intervals little and take hours.
MOST_ROWS = 80_000
ARREST, RESCUE = "arrest (states the outcome)", "rescue or death (states the outcome)"


def read_cohort(workspace: Workspace, as_of: datetime, most_rows: int | None, seed: int) -> Cohort:
    """Stage every site as of `as_of`, and return its landmarks.

    Patients are sampled down to `most_rows`. None means `MOST_ROWS`, or fewer if the memory holds no more.
    """
    run = begin_history(workspace, as_of, "check")
    try:
        execute_all(CHECK, run)
        room = room_in_a_period(run.settings.resources.memory, items_per_visit(run))
        return _cohort(run, most_rows or min(MOST_ROWS, room), seed)
    finally:
        finish(run)


def _cohort(run: Run, most_rows: int, seed: int) -> Cohort:
    settings, sites = run.settings, sorted(run.plan.sites)
    landmarks = landmarks_of(run, sites)
    snapshots = with_values(run, sample_of_patients(landmarks, most_rows, seed))
    ids, said = ids_across_sites(snapshots.rows)
    snapshots = replace(snapshots, rows=snapshots.rows.with_columns(patient_id=ids))
    notes = [
        f"The data are as of {clock.show(run.plan.as_of, settings.timezone)}. A row is a visit at a landmark "
        f"({', '.join(name for name in settings.training.landmarks if name in landmarks.rows['landmark'])}), "
        "and holds only what was known then.",
        "The folds mix all periods, so the figures do not show drift; a model report tests on later patients. "
        "The data-quality gates were not run.",
        *said,
    ]
    if len(snapshots) < len(landmarks):
        notes.append(
            f"Of {len(landmarks):,} rows, those of a random sample of patients are studied: {len(snapshots):,}. "
            "--most-rows raises the limit."
        )
    items, spellings = [], []
    for site in sites:
        with artifacts.STAGED.connect(run, site) as db:
            items.append(db.sql("SELECT source_table, item, name, standard_unit FROM items ORDER BY ALL").pl())
            spellings.append(db.sql("FROM term_spellings").pl())
    named = pl.concat(items).drop_nulls("item")
    titles = named.select("item", title=pl.coalesce(pl.format("{} ({})", "name", "standard_unit"), "name"))
    return Cohort(
        name=", ".join(sites),
        outcome=f"A case is a row with a rescue or death in the {format_duration(settings.outcome.horizon)} after it.",
        snapshots=snapshots,
        evaluator=FuzzyEvaluator.load(run.rules),
        prior=load_prior(run.rules),
        settings=settings.training.model_copy(update={"seed": seed}),
        bands=settings.bands,
        warnings=leak_warnings(find_leaks(snapshots, seed)) if len(snapshots) else [],
        notes=notes,
        is_synthetic=settings.is_synthetic,
        item_names={f"item:{item}": title for item, title in titles.iter_rows()},
        lab_items=named.filter(source_table="lab_result")["item"].unique().to_list(),
        spellings=pl.concat(spellings),
        sites=sites,
        hindsight=with_hindsight(run, most_rows, seed),
    )


def sample_of_patients(snapshots: Snapshots, most_rows: int, seed: int) -> Snapshots:
    """At most `most_rows` rows, of whole patients drawn whatever their outcome, so the prevalence stays natural."""
    if len(snapshots) <= most_rows:
        return snapshots
    sizes = np.bincount(snapshots.patients)
    drawn = np.random.default_rng(seed).permutation(len(sizes))
    return snapshots.take(np.isin(snapshots.patients, drawn[sizes[drawn].cumsum() <= most_rows]))


def with_hindsight(run: Run, most_rows: int, seed: int) -> Snapshots:
    """Each visit as the ED paper sees it: the last values before its event or its end, and every diagnosis."""
    outcome, ends = run.settings.outcome, []
    for site in sorted(run.plan.sites):
        with artifacts.STAGED.connect(run, site) as db:
            engine.set_variables(db, as_of=run.plan.as_of, horizon=outcome.horizon, recording_lag=outcome.recording_lag)
            db.execute(read_sql("study/hindsight"))
            ends.append(Snapshots.of_rows(build.rows_at_moments(db, site)))
    events = Rules.load(run.rules).events

    def with_every_term(db: DuckDBPyConnection, site: str) -> Snapshots:
        snapshots = build.at_moments(db, site)
        terms = db.sql("SELECT snapshot, kind, term FROM moments JOIN terms USING (visit)").pl()
        stated = _stated_outcomes(db.sql(read_sql("study/diagnosis_texts")).pl(), events)
        return replace(snapshots, terms=pl.concat([terms, stated], how="vertical_relaxed"))

    return with_values(run, sample_of_patients(Snapshots.pool(ends), most_rows, seed), with_every_term)


def _stated_outcomes(texts: pl.DataFrame, events: EventRules) -> pl.DataFrame:
    """The diagnoses that cleaning drops, because they say what the model is to foresee."""
    distinct = texts["text"].unique()
    found = pl.concat(
        [
            events.arrived_in_arrest(distinct).select("text", term=pl.lit(ARREST)),
            events.classify(distinct).drop_nulls("kind").select("text", term=pl.lit(RESCUE)),
        ]
    ).unique("text", keep="first")
    return texts.join(found, on="text").select("snapshot", kind=pl.lit("diagnosis"), term="term").unique()
