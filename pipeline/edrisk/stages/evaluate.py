"""Takes the candidate's evidence on the test period before any refit, sets its bands, and judges its soundness."""

import logging
from typing import Any

import numpy as np
import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.core.storage import read_json
from edrisk.evaluation import leaks, performance, population, provisional, soundness, transfer
from edrisk.evaluation.comparison import compare
from edrisk.evaluation.evidence import held_out_scores, write_aggregates
from edrisk.evaluation.metrics import Estimate, intervals
from edrisk.evaluation.replayed_runs import replay_schedule
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.inputs import Inputs
from edrisk.models.scorer import Scorer
from edrisk.snapshots.frames import Snapshots
from edrisk.training.level import Level
from edrisk.training.split import PARTS
from edrisk.workspace import artifacts
from edrisk.workspace.run import Counts, Run
from edrisk.workspace.training_data import (
    held_out,
    is_provisional,
    part,
    read_conventions,
    validated_card,
    whole_periods,
    write_log_odds,
)
from edrisk.workspace.versions import promotions
from edrisk.workspace.versions.card import Comparison, read_card
from edrisk.workspace.versions.store import load_scorer

log = logging.getLogger("edrisk")


def evaluate(run: Run) -> Counts:
    """Write the report's evidence, and the card's figures, bands, faults, warnings and comparison.

    A fault is recorded, and does not stop the run.
    """
    scorer, seed = Scorer.load(artifacts.CANDIDATE.path(run)), run.settings.training.seed
    if is_provisional(run):
        return _assess_provisional(run, scorer)
    inputs = held_out(run, "test", scorer.recipe)
    test = inputs.snapshots
    log_odds = {name: model.decision_function(inputs) for name, model in scorer.models.items()}
    write_log_odds(run, "test", log_odds)
    all_risks = {name: scorer.calibrated(log_odds[name], name) for name in scorer.models}
    risks = all_risks[scorer.champion]

    models = performance.model_figures(test, all_risks, scorer.champion, seed)
    replayed = replay_schedule(run, scorer)
    # Read after the replay, which needs the memory. A validation has no training period.
    by_period = {name: snapshots for name in PARTS[:-1] if len(snapshots := part(run, name))} | {"test": test}
    cuts, nights = replayed.cuts, replayed.figures
    evidence: dict[str, Any] = _describe_data(run, scorer, by_period) | {
        "models": models,
        "calibration": performance.calibration_curve(test, risks, seed),
        "decisions": performance.decision_curve(test.labels, risks),
        "subgroups": performance.subgroups(test, risks, run.settings.training.moments, seed),
        "staff": performance.clinical_scores(test, risks, seed),
        "nights": nights,
    }
    faults, warnings = _judge(run, scorer, test, risks, models[0]["figures"])
    findings: dict[str, Any] = {
        "test": {model["name"]: {name: each.value for name, each in model["figures"].items()} for model in models},
        "bands": cuts,
        "faults": faults,
        "warnings": leaks.leak_warnings(leaks.leaks_in_periods(by_period, seed)) + warnings + replayed.warnings,
    }
    if in_service := promotions.in_service(run.workspace):
        findings["comparison"] = _against(run, in_service[-1], test, risks)
    held = [held_out_scores(run, run.new_version, test.rows.with_columns(risk=risks), cuts)]
    if run.plan.validated_version:
        held.append(_as_it_came(run, [held_out(run, "validation", scorer.recipe), inputs], evidence, findings))
        evidence["transfer"]["adapted"] = transfer.judged(test.rows, risks, seed)
    artifacts.TEST_SCORES.write(pl.concat(held), run)
    artifacts.REPLAYED_SCORES.write(
        held_out_scores(run, run.new_version, replayed.scores, cuts, "as_of", "has_red_flag"), run
    )
    _write(run, evidence, findings)
    return {"snapshots": len(test), "with an event": int(test.labels.sum()), "replayed scores": nights["n_scores"]}


def _assess_provisional(run: Run, scorer: Scorer) -> Counts:
    learned, level = part(run, "train"), Level(**read_json(artifacts.LEVEL.path(run)))
    inputs = Inputs.of(learned, scorer.recipe, FuzzyEvaluator.load(run.rules))
    evidence, findings = provisional.assess(run, learned, scorer.risk(inputs, scorer.champion), level)
    if run.plan.validated_version:
        artifacts.TEST_SCORES.write(_as_it_came(run, [inputs], evidence, findings), run)
    _write(run, evidence, findings)
    return {}


def _as_it_came(run: Run, periods: list[Inputs], evidence: dict[str, Any], findings: dict[str, Any]) -> pl.DataFrame:
    """Add the judged version's own figures and warnings, and return its scores. The last period is the test."""
    card, seed = validated_card(run), run.settings.training.seed
    stored = load_scorer(run.workspace, card.version)
    scored = [each.snapshots.rows.with_columns(risk=stored.risk(each, card.champion)) for each in periods]
    found = transfer.differences(card, stored, Snapshots.pool([each.snapshots for each in periods]))
    spans = {"whole": pl.concat(scored)} | ({"test": scored[-1]} if len(periods) > 1 else {})
    evidence["transfer"] = found | {
        name: transfer.judged(rows, rows["risk"].to_numpy(), seed) for name, rows in spans.items()
    }
    findings["warnings"] += transfer.transfer_warnings(card, run.workspace.settings(), found)
    return held_out_scores(run, card.version, spans["whole"], card.bands)


def _write(run: Run, evidence: dict[str, Any], findings: dict[str, Any]) -> None:
    for warning in findings["warnings"]:
        log.warning("%s", warning)
    write_aggregates(artifacts.EVIDENCE.path(run), evidence)
    write_aggregates(artifacts.EVALUATION.path(run), findings)


def _against(run: Run, current: str, test: Snapshots, risks: np.ndarray) -> Comparison:
    """A lost or damaged model must not stop the training of its successor."""
    try:
        card = read_card(run.workspace, current)
        load_scorer(run.workspace, current)
    except (EdriskError, OSError) as error:
        log.warning("%s", error)
        return Comparison(version=current, verdict="The current model cannot be read, so the two were not compared.")
    return compare(run, card, test, risks, {site: read_conventions(run, site) for site in run.plan.sites})


def _judge(
    run: Run, scorer: Scorer, test: Snapshots, risks: np.ndarray, estimates: dict[str, Estimate]
) -> tuple[list[str], list[str]]:
    """The champion's faults, and its warnings."""
    if faults := soundness.chance_faults(test, risks):
        return faults, []
    faults = soundness.calibration_faults(estimates)
    # A refit replaces the calibrator, so that calibrator's sampling error is no fault of the released model.
    if faults and run.settings.training.refit:
        inputs = held_out(run, "validation", scorer.recipe)
        rows, fitted = inputs.snapshots, scorer.risk(inputs, scorer.champion)
        in_validation = intervals(rows.labels, fitted, rows.patients, run.settings.training.seed)
        if not soundness.calibration_faults(soundness.with_calibrators_error(estimates, in_validation)):
            return [], [soundness.RECALIBRATED]
    return faults, []


def _describe_data(run: Run, scorer: Scorer, by_period: dict[str, Snapshots]) -> dict[str, Any]:
    flow, spellings = {}, []
    for site in run.plan.sites:
        with artifacts.STAGED.connect(run, site) as db:
            flow[site] = population.site_flow(db)
            spellings.append(db.sql("FROM term_spellings").pl())
    described = {
        "timezone": run.settings.timezone,
        "flow": flow,
        "periods": population.periods(by_period, whole_periods(run)),
        "baseline": population.baseline(by_period),
    }
    if run.plan.validated_version:
        return described
    return described | {
        "preparation": population.preparation(scorer.recipe, by_period["train"], pl.concat(spellings)),
        "candidates": artifacts.CANDIDATE_FIGURES.read(run).to_dicts(),
    }
