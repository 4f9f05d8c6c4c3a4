"""Scores a training's held-out visits as the site's schedule would have, to set the bands and count their alerts."""

import logging
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from edrisk.evaluation import alerts
from edrisk.evaluation.bands import Budget, band_cuts
from edrisk.evaluation.replay import assign_periods, replay
from edrisk.evaluation.schedule import own_runs
from edrisk.evaluation.staff_alerts import staff_alerts
from edrisk.features.derived_values import news2
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.inputs import Inputs
from edrisk.models.scorer import Scorer
from edrisk.safety.notes import replayed_flags
from edrisk.safety.red_flags import RedFlags
from edrisk.settings.base import format_duration
from edrisk.settings.config import BandCuts
from edrisk.snapshots import build
from edrisk.snapshots.frames import Snapshots
from edrisk.workspace import artifacts
from edrisk.workspace.run import Run
from edrisk.workspace.training_data import held_out, read_conventions, visits_a_day, whole_periods

log = logging.getLogger("edrisk")


@dataclass(frozen=True)
class ReplayedRuns:
    """The `cuts` of the validation period, and the test period's `scores` and the report's `figures` under them."""

    cuts: BandCuts
    scores: pl.DataFrame
    figures: dict[str, Any]
    warnings: list[str]
    visits: pl.DataFrame


def replay_schedule(run: Run, scorer: Scorer) -> ReplayedRuns:
    """Replay the site's own schedule. Where that is not one run a night, the figures also have that, as `nightly`."""
    settings, since = run.settings, whole_periods(run)["validation"].select(pl.min("arrived_at")).item()
    nightly = _replay(run, scorer, since, None)
    runs = own_runs(settings, since, run.plan.as_of)
    own = _replay(run, scorer, since, runs) if runs else nightly
    own.figures["n_raised_at_night"] = [(nightly.scores["risk"] >= own.cuts.moderate).sum(), len(nightly.scores)]
    shown = alerts.triggers(own.cuts, own.scores)["either"]
    own.figures.update(staff_alerts(own.scores, own.visits, shown, settings.alerts.settle, settings.training.seed))
    if runs:
        every = settings.watch.every
        own.figures["schedule"] = {"every": every and format_duration(every), "cron": settings.schedule.nightly}
        own.figures["nightly"] = next(each for each in nightly.figures["alerts"] if each["name"] == "either")
    return own


def _replay(run: Run, scorer: Scorer, since: datetime, runs: list[datetime] | None) -> ReplayedRuns:
    settings, seed = run.settings, run.settings.training.seed
    scores, visits = _score(run, scorer, since, runs)
    budgeted = scores.filter(period="validation")
    if budgeted.is_empty():
        log.warning("No run falls in the validation period, so the bands are cut on its landmarks.")
        inputs = held_out(run, "validation", scorer.recipe)
        risks = scorer.risk(inputs, scorer.champion)
        budgeted = inputs.snapshots.rows.with_columns(risk=risks, as_of="moment", has_red_flag=False)
    budget = Budget(settings.bands, visits_a_day(run, since), settings.alerts.settle)
    cuts, warnings = band_cuts(budget, budgeted)
    tested = scores.filter("is_mature", period="test")
    days = tested.group_by("site").agg(days=(pl.max("as_of") - pl.min("as_of")) / timedelta(days=1))["days"]
    figures = {
        "nightly_at": settings.schedule.nightly_at.strftime("%H:%M"),
        "alert_budget": None if settings.bands.thresholds else settings.bands.alert_budget,
        "alerts_a_day": settings.bands.alerts_a_day,
        "n_budgeted_visits": budgeted.n_unique(["site", "visit_id"]),
        # A night stands for the day before it.
        "n_nights": int(days.ceil().clip(1).sum() if runs else (days.round() + 1).sum()),
    }
    figures |= alerts.alert_figures(tested, visits, alerts.triggers(cuts, tested), settings.alerts.settle, seed)
    return ReplayedRuns(cuts, tested, figures, warnings, visits)


def _score(run: Run, scorer: Scorer, since: datetime, runs: list[datetime] | None) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Every site's replayed scores and visits, as `Replay` has them."""
    settings, rows, evaluator = run.settings, whole_periods(run), FuzzyEvaluator.load(run.rules)

    def score(snapshots: Snapshots) -> pl.DataFrame:
        inputs = Inputs.of(snapshots, scorer.recipe, evaluator)
        risks = scorer.risk(inputs, scorer.champion) if len(snapshots) else np.zeros(0)
        return snapshots.rows.with_columns(risk=risks, news2=pl.Series(news2(snapshots)).fill_nan(None))

    scores, visits = [], []
    for site in run.plan.sites:
        longest_stay = read_conventions(run, site).longest_stay
        assert longest_stay
        with artifacts.STAGED.connect(run, site) as db:
            periods = assign_periods(db, rows, settings.training.seed)
            found = replay(db, site, periods, since, run.plan.as_of, settings, longest_stay, runs)
            replayed = pl.concat(map(score, build.in_batches(db, site))).hstack(found.scores)
            scores.append(replayed.with_columns(replayed_flags(db, RedFlags.load(run.rules))))
        visits.append(found.visits.with_columns(site=pl.lit(site)))
    return pl.concat(scores), pl.concat(visits)
