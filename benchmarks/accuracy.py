"""Cross-validates edrisk's own training on the public warehouses.

    python benchmarks/accuracy.py DATA_FOLDER [WAREHOUSE ...]

Each outer fold runs the whole training on default settings (split by time, choose, calibrate, refit), and the released
models score the patients who were kept out. nhamcs is trained to 2018 and tested on 2019 instead.
"""

import argparse
import json
from collections.abc import Iterator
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
from edrisk.models.folds import patient_folds
from edrisk.runner.begin import begin_history
from edrisk.runner.execute import execute_all
from edrisk.schemas.stage_order import CHECK
from edrisk.settings.config import Training
from edrisk.snapshots.frames import Snapshots
from edrisk.training import fit
from edrisk.training.choose import choose
from edrisk.training.split import split
from edrisk.workspace.folder import Workspace
from edrisk.workspace.training_data import all_snapshots

# The landmark and the horizon: the only settings that differ from the defaults.
WAREHOUSES = {"physionet2012": ("48h", "365d"), "danish_ed": ("2h", "30d"), "nhamcs": ("15m", "7d")}
AFTER_EVERY_OUTCOME = datetime(2024, 1, 1, tzinfo=UTC)
CHAMPION = "champion"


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


def train_and_score(known: Snapshots, unseen: Snapshots) -> tuple[pl.DataFrame, str]:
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
    return risks.with_columns(**rivals), scorer.champion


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

    champions = [champion for _, champion in folds]
    rows = [
        {"model": name}
        | {figure: shown(own[name][figure]) for figure in ("auroc", "auprc", "slope")}
        | {f"champion's {figure} lead": shown(lead[name][figure]) for figure in ("auroc", "auprc")}
        for name in risks.columns
    ]
    print_table(pl.DataFrame(rows), f"{folder.name}: {y.sum()} events in {len(y)}; champions {', '.join(champions)}")
    return {"champions": champions, "figures": own, "champion_less_model": lead}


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
