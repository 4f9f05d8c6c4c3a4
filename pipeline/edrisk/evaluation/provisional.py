"""What can be said of a provisional model: its bands, and how little it rests on. It has no test figures."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection
from scipy.special import logit

from edrisk.core.small_counts import count_in_words
from edrisk.evaluation import leaks, population
from edrisk.evaluation.bands import Budget, band_cuts
from edrisk.evaluation.performance import sizes
from edrisk.runtime.engine import scalar
from edrisk.safety.bands import HIGHEST_LOW_RISK
from edrisk.settings.config import BandCuts
from edrisk.snapshots.frames import Snapshots
from edrisk.training.level import LOWEST_BELIEVED_RATE, Level
from edrisk.workspace import artifacts
from edrisk.workspace.run import Run
from edrisk.workspace.training_data import visits_a_day
from edrisk.workspace.versions import promotions
from edrisk.workspace.versions.card import Comparison, Provisional

# In a short history, the top of the ranking is one or two patients, who may both have been dying.
HIGHEST_CUTS = BandCuts(moderate=HIGHEST_LOW_RISK, high=0.2, very_high=0.5)
_NOT_COMPARED = "A provisional model has no test patients, so the two were not compared."


def assess(run: Run, learned: Snapshots, risks: np.ndarray, level: Level) -> tuple[dict[str, Any], dict[str, Any]]:
    """The report's evidence, and the card's findings. `risks` are the champion's for `learned`, a uniform sample."""
    history = Snapshots.of_rows(artifacts.PERIODS.read(run))
    counts, flow, absences = sizes(history.labels, history.patients), {}, []
    for site in run.plan.sites:
        with artifacts.STAGED.connect(run, site) as db:
            flow[site] = population.site_flow(db)
            if cause := _why_no_event(db, history.rows.filter(site=site)["has_event"].any()):
                absences.append(f"EVENTS MAY BE MISSING at {site}: {cause}")
    if level.is_guess and counts["n_cases"]:
        absences.append(
            f"EVENTS ARE PROBABLY MISSING: one follows under 1 in {1 / LOWEST_BELIEVED_RATE:,.0f} landmarks. "
            "Compare the events that `edrisk check` finds with the department's own count."
        )
    log_odds, arrivals = logit(risks), history.rows.select(first=pl.min("arrived_at"), last=pl.max("arrived_at")).row(0)
    budget = Budget(run.settings.bands, visits_a_day(run, arrivals[0]), run.settings.alerts.settle)
    scores = learned.rows.with_columns(risk=risks, as_of="moment", has_red_flag=False)
    findings: dict[str, Any] = {
        "test": {},
        "bands": provisional_cuts(budget, scores, level),
        "faults": [],
        "warnings": [
            _what_it_rests_on(counts["n_cases"], level),
            *absences,
            *leaks.leak_warnings(leaks.find_leaks(learned, run.settings.training.seed)),
        ],
        "provisional": Provisional(
            n_patients=counts["n_patients"],
            n_cases=counts["n_cases"],
            mean_risk=level.mean_risk,
            is_level_a_guess=level.is_guess,
            log_odds_mean=log_odds.mean(),
            log_odds_deviation=log_odds.std(),
            tied_share=np.unique(risks, return_counts=True)[1].max() / len(risks),
        ),
    }
    if in_service := promotions.in_service(run.workspace):
        findings["comparison"] = Comparison(version=in_service[-1], verdict=_NOT_COMPARED)
    return {"timezone": run.settings.timezone, "flow": flow, "arrivals": arrivals}, findings


def provisional_cuts(budget: Budget, scores: pl.DataFrame, level: Level) -> BandCuts:
    """Cuts within the alert budget, up to `HIGHEST_CUTS`, or else the settings' thresholds.

    Thresholds trust the level, so where that is a guess, the budget's cuts apply if they are lower.
    """
    bands = budget.bands
    if bands.thresholds and not level.is_guess:
        return bands.thresholds
    by_rank, _ = band_cuts(replace(budget, bands=bands.model_copy(update={"thresholds": None})), scores)
    return BandCuts(**{band: min(cut, getattr(by_rank, band)) for band, cut in bands.thresholds or HIGHEST_CUTS})


def _what_it_rests_on(n_cases: int, level: Level) -> str:
    basis = "is a guess" if level.is_guess else f"rests on {count_in_words(n_cases)} patients with an event"
    return (
        f"This model is provisional: there were too few events to test it. The level of its risks {basis}, and may be "
        "wrong several times over. Use them to rank patients, and do not read them as probabilities."
    )


def _why_no_event(db: DuckDBPyConnection, has_cases: bool) -> str | None:
    """An arrest on arrival can come from a complaint, so only later events show that the orders are being read."""
    if not scalar(db, "SELECT count(*) FROM emg_order"):
        return "emg_order is empty, and rescues and deaths are read from it. Supply that feed, and train again."
    if not scalar(db, "SELECT count(*) FROM events JOIN visits USING (visit) WHERE occurred_at > arrived_at"):
        return (
            "no row of emg_order reads as a rescue or a death after arrival. If there were any, add their records, "
            "supply the is_event column or add your wording to rules/events.toml, and train again."
        )
    return None if has_cases else "none follows a mature landmark within the horizon. `edrisk check` lists the events."
