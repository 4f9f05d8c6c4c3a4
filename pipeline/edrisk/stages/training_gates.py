"""The gates of a training run. Each gathers one stage's facts for `judge`, which raises GateStop to stop the run."""

import numpy as np
import polars as pl
from scipy.stats import fisher_exact, spearmanr

from edrisk.features.diagnoses import DiagnosisReducer
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.inputs import Inputs
from edrisk.features.screen import MissingnessScreen
from edrisk.gates.facts import Fact, alike, amount, fault, log_odds, outside_0_1, own_frames
from edrisk.gates.half_days import half_day_facts
from edrisk.gates.judge import judge
from edrisk.gates.scope import look_at_recent_history
from edrisk.gates.stage_facts import imputation_faults, unusable
from edrisk.gates.staged_tables import staged_tables
from edrisk.gates.training_source import training_source_facts
from edrisk.models.auroc import auroc
from edrisk.models.calibration import Calibrator
from edrisk.models.scorer import Scorer
from edrisk.snapshots.frames import Snapshots
from edrisk.training.split import PARTS
from edrisk.workspace import artifacts
from edrisk.workspace.run import Counts, Run
from edrisk.workspace.training_data import is_provisional, part, read_samples, rows_of

SAMPLE = 1_000


def extraction(run: Run, site: str) -> Counts:
    """Check that a site's staged history is fit to learn from."""
    with artifacts.STAGED.connect(run, site) as db:
        half_days = half_day_facts(db, run.settings, site, look_at_recent_history(db, run.plan.as_of), {})
        facts = training_source_facts(db, run.plan.as_of) | {"half_days": half_days}
        return judge(run, "extraction", site, {**facts, **staged_tables(db, run)})


def snapshots(run: Run) -> Counts:
    """Check for hindsight, wrong or immature labels, patients in two periods, and a shift in the event rate."""
    rows = pl.concat(rows_of(run, name).with_columns(period=pl.lit(name)) for name in PARTS)
    outcome, moment = run.settings.outcome, pl.col("moment")
    periods = rows.drop_nulls("patient_id").group_by("patient_id").agg(pl.n_unique("period"))
    is_due = (pl.col("event_at") <= moment + outcome.horizon).fill_null(False)
    is_early = moment + outcome.horizon + outcome.recording_lag > run.plan.as_of
    mislabelled = rows.filter(is_early | pl.col("has_event").ne_missing(is_due))
    faults = [
        fault("hindsight", len(rows.filter(pl.col("event_at") <= moment)), "Snapshots taken after their event"),
        fault("labels", len(mislabelled), "Snapshots whose label is wrong or not yet mature"),
        fault("split", len(periods.filter(pl.col("period") > 1)), "Patients in more than one period"),
    ]
    visits = rows.group_by("period", "site", "visit_id").agg(pl.any("has_event"))
    # A validation has no training period.
    first, *later = (name for name in PARTS if name in visits["period"])
    rates = [_event_rate(visits, name, first) for name in later]
    return judge(run, "snapshots", None, {**own_frames(*faults), "periods": rates, "snapshots": rows})


def _event_rate(visits: pl.DataFrame, period: str, first: str) -> Fact:
    at_first, in_period = (visits.filter(period=name)["has_event"].to_numpy() for name in (first, period))
    ratio = in_period.mean() / at_first.mean()
    chance = fisher_exact([[events.sum(), (~events).sum()] for events in (at_first, in_period)]).pvalue
    earlier = "training" if first == "train" else first
    seen = f"Events are {ratio:.1f} times as common in the {period} period as in the {earlier} period."
    return amount(period, ratio, seen) | {"chance": chance}


def imputation(run: Run) -> Counts:
    """Check the imputed table against the screened one, and count the items that passed the screen."""
    table = MissingnessScreen.load(artifacts.SCREEN.path(run)).transform(part(run, "train"))
    faults = imputation_faults(table, artifacts.IMPUTED.read(run))
    items = sum(name.startswith("item:") for name in table.columns)
    kept = amount("items", items, f"Lab and observation items that pass the missingness screen: {items}.")
    return judge(run, "imputation", None, {**own_frames(*faults), "variables": [kept]})


def diagnoses(run: Run) -> Counts:
    """Check that the components are numbers, and count the terms that were kept."""
    reducer = DiagnosisReducer.load(artifacts.REDUCER.path(run))
    faults = [fault("components", unusable(reducer.components_), "Components that are not numbers")]
    seen, kept = reducer.n_terms_seen_, len(reducer.terms_)
    terms = [amount("terms", kept, f"{kept} of {seen:,} terms are common enough to keep.")] if seen else []
    return judge(run, "diagnoses", None, {**own_frames(*faults), "reduction": terms})


def undersampling(run: Run) -> Counts:
    """Check that each sample has every case, and exactly its ratio of distinct controls."""
    y = pl.concat(rows_of(run, name)["has_event"] for name in ("train", "more_train")).cast(pl.Int8).to_numpy()
    cases, facts = int(y.sum()), []
    for ratio, rows in read_samples(run).items():
        kept = y[np.unique(rows)]
        surplus = len(rows) - len(kept) + abs(int((kept == 0).sum()) - ratio * cases)
        facts += [
            fault(f"cases at 1:{ratio}", cases - kept.sum(), f"Cases lost at 1:{ratio}") | {"is_of_cases": 1},
            fault(f"controls at 1:{ratio}", surplus, f"Controls repeated, missing or in excess at 1:{ratio}")
            | {"is_of_cases": 0},
        ]
    return judge(run, "undersampling", None, {"samples": facts})


def scoring(run: Run) -> Counts:
    """Check the refitted models, as read back from disk, against those whose figures were taken."""
    if is_provisional(run):
        return _provisional_scoring(run)
    test = part(run, "test")
    random = np.random.default_rng(run.settings.training.seed)
    cases, controls = (random.permutation(np.flatnonzero(test.labels == label)) for label in (1, 0))
    sample = test.take(np.sort(np.concatenate([cases[: SAMPLE // 5], controls[:SAMPLE]])))
    evaluator = FuzzyEvaluator.load(run.rules)
    evaluated, released = (Scorer.load(each.path(run)) for each in (artifacts.CANDIDATE, artifacts.RELEASED))
    # The refit is meant to learn its level from the test period too, so the reference is given the same rows.
    held = Inputs.of(Snapshots.pool([part(run, "validation"), test]), evaluated.recipe, evaluator)
    scores = evaluated.models[evaluated.champion].decision_function(held)
    evaluated.calibrators[evaluated.champion] = Calibrator().fit(scores, held.snapshots.labels)
    before, after = (scorer.risks(Inputs.of(sample, scorer.recipe, evaluator)) for scorer in (evaluated, released))
    refit = [
        _compare(name, before[name].to_numpy(), after[name].to_numpy(), sample.labels == 1, sample.patients)
        | {"is_champion": float(name == released.champion)}
        for name in after.columns
    ]
    return judge(run, "scoring", None, {**own_frames(_out_of_range(after)), "refit": refit})


def _provisional_scoring(run: Run) -> Counts:
    """Nothing was refitted, so only the range of the risks can be checked."""
    learned, scorer = part(run, "train"), Scorer.load(artifacts.RELEASED.path(run))
    sample = learned.take(np.sort(np.random.default_rng(run.settings.training.seed).permutation(len(learned))[:SAMPLE]))
    risks = scorer.risks(Inputs.of(sample, scorer.recipe, FuzzyEvaluator.load(run.rules)))
    return judge(run, "scoring", None, {**own_frames(_out_of_range(risks)), "refit": []})


def _out_of_range(risks: pl.DataFrame) -> Fact:
    return fault("risks", outside_0_1(risks.to_numpy()), "Risks outside (0, 1)")


def _compare(name: str, before: np.ndarray, after: np.ndarray, is_case: np.ndarray, patients: np.ndarray) -> Fact:
    """`skill` is by how many standard errors the evaluated model beats chance. Without any, refits need not agree."""
    old, new = log_odds(before), log_odds(after)
    error = np.sqrt(sum(1 / len(np.unique(patients[side])) for side in (is_case, ~is_case)) / 12)
    correlation = float(spearmanr(old, new).statistic) if np.ptp(old) and np.ptp(new) else 0.0
    # The refit has seen these rows, which lifts the cases. The controls' level is the fair comparison.
    shift = float(np.median(new[~is_case] - old[~is_case]))
    alike_share = alike(after) / len(after)
    return {
        "subject": name,
        "skill": (auroc(is_case, old) - 0.5) / error,
        "alike_share": alike_share,
        "rank_correlation": correlation,
        "level_shift": shift,
        "seen": f"{name} after the refit: rank correlation {correlation:.2f} with the evaluated model, "
        f"{np.exp(shift):.2g} times its odds, and about {round(alike_share, 1):.0%} of the risks alike.",
    }
