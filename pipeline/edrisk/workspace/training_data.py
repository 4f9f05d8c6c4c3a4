"""Reads what a training's stages hand on to each other."""

from collections.abc import Callable, Iterable
from datetime import datetime

import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.clean.conventions import Conventions
from edrisk.core.storage import read_json
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.inputs import Inputs
from edrisk.features.recipe import Recipe
from edrisk.runtime import engine
from edrisk.snapshots import build
from edrisk.snapshots.frames import Snapshots
from edrisk.training.split import PARTS
from edrisk.workspace import artifacts
from edrisk.workspace.run import Run
from edrisk.workspace.versions.card import Card, read_card


def part(run: Run, name: str) -> Snapshots:
    """The snapshots under one of the names in training.sample.Sample."""
    return artifacts.PART.read(run, part=name)


def rows_of(run: Run, name: str) -> pl.DataFrame:
    """A part's rows alone."""
    return pl.read_parquet(Snapshots.files(artifacts.PART.path(run, part=name)).rows, glob=False)


def validated_card(run: Run) -> Card:
    """The card of the version that a validation judges."""
    assert run.plan.validated_version
    return read_card(run.workspace, run.plan.validated_version)


def is_provisional(run: Run) -> bool:
    """Whether the stage `snapshots` found too few events to hold any patient out."""
    return rows_of(run, "test").is_empty()


def whole_periods(run: Run) -> dict[str, pl.DataFrame]:
    """The site, ids and arrival of every visit in each period, whether or not it was sampled."""
    rows = pl.scan_parquet(artifacts.PERIODS.path(run), glob=False)
    visits = rows.select("part", "site", "visit_id", "patient_id", "arrived_at").unique(maintain_order=True).collect()
    return {name: visits.filter(part=name) for name in PARTS}


def landmarks_of(run: Run, sites: Iterable[str]) -> Snapshots:
    """The rows of these sites' landmarks, pooled in order of site, without values or terms."""
    return Snapshots.pool([artifacts.LANDMARKS.read(run, site) for site in sorted(sites)])


def with_values(
    run: Run, landmarks: Snapshots, at_moments: Callable[[DuckDBPyConnection, str], Snapshots] = build.at_moments
) -> Snapshots:
    """Build the snapshots of these rows, site by site. `at_moments` builds one site's from its table `moments`."""
    built = []
    for site in sorted(landmarks.rows["site"].unique()) or run.plan.sites:
        with artifacts.STAGED.connect(run, site) as db:
            build.choose_rows(db, landmarks.rows.filter(site=site))
            built.append(at_moments(db, site))
    return Snapshots.pool(built)


def all_snapshots(run: Run) -> Snapshots:
    """Every landmark's snapshot with its values, unsampled, whatever memory that takes."""
    return with_values(run, landmarks_of(run, run.plan.sites))


def read_samples(run: Run) -> dict[int, np.ndarray]:
    """By ratio of controls to cases, the rows of the training matrix that undersampling chose."""
    with np.load(artifacts.SAMPLES.path(run)) as samples:
        return {int(ratio): rows for ratio, rows in samples.items()}


def held_out(run: Run, name: str, recipe: Recipe) -> Inputs:
    """The inputs of `validation` or `test`, by the recipe that was fitted without them."""
    snapshots, path = part(run, name), artifacts.HELD_OUT_MATRIX.path(run, part=name)
    return Inputs(snapshots, recipe, np.load(path), FuzzyEvaluator.load(run.rules))


def write_log_odds(run: Run, name: str, log_odds: dict[str, np.ndarray]) -> None:
    """Keep each model's log-odds of `validation` or `test`, from which the refit calibrates."""
    np.savez(artifacts.HELD_OUT_LOG_ODDS.path(run, part=name), allow_pickle=False, **log_odds)


def with_log_odds(run: Run, name: str) -> pl.DataFrame:
    """The part's rows, with a column for each model of `write_log_odds`."""
    with np.load(artifacts.HELD_OUT_LOG_ODDS.path(run, part=name)) as log_odds:
        return rows_of(run, name).with_columns(**log_odds)


_ITEMS_PER_VISIT = """SELECT count(DISTINCT (visit, item)) / greatest(count(DISTINCT visit), 1) FROM measurements
    WHERE visit % (SELECT 1 + count(*) // 2000 FROM visits) = 0"""
_VISITS_A_DAY = """SELECT count(*) / greatest(epoch(max(arrived_at) - getvariable('since')) / 86400, 1) FROM visits
    WHERE arrived_at >= getvariable('since') AND left_out_at IS NULL"""


def items_per_visit(run: Run) -> float:
    """The mean number of items that a measured visit has, at the site that measures most."""
    most = 0.0
    for site in run.plan.sites:
        with artifacts.STAGED.connect(run, site) as db:
            most = max(most, engine.scalar(db, _ITEMS_PER_VISIT))
    return most


def read_conventions(run: Run, site: str) -> Conventions:
    """The conventions that the stage `clean` stored for the site."""
    return Conventions.model_validate(read_json(artifacts.CONVENTIONS.path(run, site)))


def visits_a_day(run: Run, since: datetime) -> float:
    """The mean number of arrivals a day at one of the run's sites, from `since` to its last arrival."""
    rates = []
    for site in run.plan.sites:
        with artifacts.STAGED.connect(run, site) as db:
            engine.set_variables(db, since=since)
            rates.append(engine.scalar(db, _VISITS_A_DAY))
    return float(np.mean(rates))
