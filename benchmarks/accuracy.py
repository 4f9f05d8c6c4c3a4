"""Cross-validates edrisk's own training on the public warehouses.

    python benchmarks/accuracy.py DATA_FOLDER [WAREHOUSE ...]

Each outer fold runs the whole training on default settings (split by time, choose, calibrate, refit), and the released
models score the patients who were kept out. nhamcs is trained to 2018 and tested on 2019 instead. It also trains
provisional models on draws with few events, and takes each item in turn from all the patients of the first fold.
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from xgboost import XGBClassifier

from edrisk.core import progress, resources
from edrisk.core.output import print_table
from edrisk.evaluation.metrics import Estimate, differences, intervals
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.inputs import Inputs
from edrisk.features.prior_rules import load_prior
from edrisk.features.trends import TrendFeatures
from edrisk.models.auroc import auroc
from edrisk.models.folds import patient_folds
from edrisk.models.scorer import Scorer
from edrisk.runner.begin import begin_history
from edrisk.runner.execute import execute_all
from edrisk.schemas.stage_order import CHECK
from edrisk.settings.config import Training
from edrisk.snapshots.frames import Snapshots
from edrisk.training import fit
from edrisk.training.choose import choose
from edrisk.training.provisional import fit_provisional
from edrisk.training.split import split
from edrisk.workspace.folder import Workspace
from edrisk.workspace.training_data import all_snapshots

# The landmark and the horizon: the only settings that differ from the defaults.
WAREHOUSES = {"physionet2012": ("48h", "365d"), "danish_ed": ("2h", "30d"), "nhamcs": ("15m", "7d")}
AFTER_EVERY_OUTCOME = datetime(2024, 1, 1, tzinfo=UTC)
CHAMPION = "champion"
FEW_EVENTS, DRAWS, LARGEST_NIGHT = (10, 30), 5, 3_000


def snapshots_of(folder: Path) -> Snapshots:
    landmark, horizon = WAREHOUSES[folder.name]
    with TemporaryDirectory() as root:
        workspace = Workspace(Path(root))
        workspace.config.write_text(
            f"sources.main.location = {json.dumps(str(folder.resolve()))}\n"
            f'outcome.horizon = "{horizon}"\ntraining.landmarks = ["{landmark}"]\n'
        )
        run = begin_history(workspace, AFTER_EVERY_OUTCOME)
        execute_all(CHECK, run)
        return all_snapshots(run)


def held_out_masks(name: str, snapshots: Snapshots) -> Iterator[np.ndarray]:
    if name == "nhamcs":
        yield (snapshots.rows["arrived_at"].dt.year() >= 2019).to_numpy()
    else:
        folds = patient_folds(snapshots.patients, snapshots.labels, 5, seed=0)
        yield from (folds == fold for fold in range(5))


def train_and_score(known: Snapshots, unseen: Snapshots) -> tuple[pl.DataFrame, Scorer]:
    settings, evaluator, prior = Training(), FuzzyEvaluator.load(resources.RULES), load_prior(resources.RULES)
    parts = split(known, settings)
    inputs = fit.fit_inputs(parts.train, settings, evaluator, prior)
    samples = fit.undersample(inputs.matrix, parts.train.labels, settings.ratios, settings.seed)
    candidates = fit.fit_candidates(inputs, samples, settings.models, settings.seed)
    held_out = [Inputs.of(part, inputs.recipe, evaluator) for part in (parts.validation, parts.test)]
    scorer = fit.refit(choose(candidates, held_out[0], settings)[0], known, held_out, settings, evaluator, prior)
    risks = scorer.risks(Inputs.of(unseen, scorer.recipe, evaluator))

    features = TrendFeatures().fit(known)
    untuned = XGBClassifier().fit(features.transform(known), known.labels).predict_proba(features.transform(unseen))
    rivals = {CHAMPION: risks[scorer.champion], "untuned xgboost": untuned[:, 1].astype(float).clip(1e-9, 1 - 1e-9)}
    return risks.with_columns(**rivals), scorer


def champion_risks(scorer: Scorer, snapshots: Snapshots, *, is_one_night: bool = False) -> np.ndarray:
    inputs = Inputs.of(snapshots, scorer.recipe, FuzzyEvaluator.load(resources.RULES))
    return scorer.risk(replace(inputs, is_one_night=is_one_night), scorer.champion)


def with_few_events(snapshots: Snapshots, events: int, seed: int) -> float:
    """The AUROC on everyone else of a model that saw random patients up to the one who brought this many events."""
    order = np.random.default_rng(seed).permutation(len(snapshots))
    drawn = order[: np.searchsorted(snapshots.labels[order].cumsum(), events) + 1]
    if not events:
        drawn = order[snapshots.labels[order] == 0][:200]
    is_known, settings = np.isin(snapshots.patients, snapshots.patients[drawn]), Training()
    known, unseen = snapshots.take(np.sort(drawn)), snapshots.take(~is_known)
    inputs = fit.fit_inputs(known, settings, FuzzyEvaluator.load(resources.RULES), load_prior(resources.RULES))
    scorer, _ = fit_provisional(inputs, len(known), known, settings)
    return float(auroc(unseen.labels, champion_risks(scorer, unseen)))


def without_each_item(scorer: Scorer, unseen: Snapshots) -> dict[str, float]:
    """By item, the mean risk of a night on which nobody has it, over the mean risk with it."""
    night = unseen.take(np.arange(min(len(unseen), LARGEST_NIGHT)))

    def mean_risk(item: str) -> float:
        rest = replace(night, values=night.values.filter(pl.col("item") != item))
        return float(champion_risks(scorer, rest, is_one_night=True).mean())

    whole = mean_risk("")
    return {item: mean_risk(item) / whole for item in night.values["item"].unique().sort()}


def measure(folder: Path) -> dict[str, object]:
    snapshots = snapshots_of(folder)
    masks = list(held_out_masks(folder.name, snapshots))
    folds = [
        train_and_score(snapshots.take(~mask), snapshots.take(mask)) for mask in progress.track(masks, folder.name)
    ]
    risks = pl.concat(risks for risks, _ in folds)
    order = np.concatenate([np.flatnonzero(mask) for mask in masks])
    y, patients, best = snapshots.labels[order], snapshots.patients[order], risks[CHAMPION].to_numpy()
    own = {name: intervals(y, risks[name].to_numpy(), patients) for name in risks.columns}
    lead = {name: differences(y, best, risks[name].to_numpy(), patients) for name in risks.columns}

    def shown(estimate: Estimate) -> str:
        return "{:.4f} ({:.3f} to {:.3f})".format(*estimate)

    champions = [scorer.champion for _, scorer in folds]
    rows = [
        {"model": name}
        | {figure: shown(own[name][figure]) for figure in ("auroc", "auprc", "slope")}
        | {f"champion's {figure} lead": shown(lead[name][figure]) for figure in ("auroc", "auprc")}
        for name in risks.columns
    ]
    print_table(pl.DataFrame(rows), f"{folder.name}: {y.sum()} events in {len(y)}; champions {', '.join(champions)}")
    few = {
        n: np.mean([with_few_events(snapshots, n, seed) for seed in range(DRAWS if n else 1)]) for n in (0, *FEW_EVENTS)
    }
    print("AUROC by events at the site:", ", ".join(f"{n}: {value:.4f}" for n, value in few.items()))
    lost = without_each_item(folds[0][1], snapshots.take(masks[0]))
    most_moved = sorted(lost, key=lambda item: -abs(lost[item] - 1))[:3]
    print("Mean risk without an item:", ", ".join(f"{item}: {lost[item] - 1:+.0%}" for item in most_moved), flush=True)
    return {"champions": champions, "figures": own, "champion_less_model": lead, "few_events": few, "without": lost}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds the warehouses")
    parser.add_argument("warehouses", nargs="*", default=list(WAREHOUSES), help=", ".join(WAREHOUSES))
    parser.add_argument("--json", type=Path, help="also write the figures here")
    arguments = parser.parse_args()
    with progress.shown():
        results = {name: measure(arguments.data / name) for name in arguments.warehouses}
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
