"""Measures edrisk's own commands on the public warehouses.

    python -m benchmarks.accuracy DATA_FOLDER [WAREHOUSE ...]

In each of five folds, `edrisk train` sees the other patients on default settings, and `edrisk validate` scores those
who were kept out. nhamcs is trained to 2018 and tested on 2019 instead. The same is done for small hospitals with no
event and with 30. The stored version also gives the other models' risks, and the champion's with each item taken away.
physionet2019 stands for moving a model from its hospital A to its hospital B.
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from xgboost import XGBClassifier

from benchmarks import hospitals
from edrisk.core import progress
from edrisk.core.output import print_table
from edrisk.evaluation.metrics import Estimate, differences, intervals
from edrisk.evaluation.transfer import judged
from edrisk.features.inputs import Inputs
from edrisk.features.trends import TrendFeatures
from edrisk.models.auroc import auroc
from edrisk.models.folds import patient_folds
from edrisk.models.scorer import Scorer
from edrisk.snapshots.frames import Snapshots
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions.card import versions

# The horizon and the landmarks: the only settings that differ from the defaults.
WAREHOUSES = {"physionet2012": ("365d", ["48h"]), "danish_ed": ("30d", ["2h"]), "nhamcs": ("7d", ["15m"])}
TWO_HOSPITALS, CHAMPION = "physionet2019", "champion"
FEW_EVENTS, DRAWS, WITHOUT_EVENTS, LARGEST_NIGHT = 30, 5, 200, 3_000


@dataclass(frozen=True)
class Trial:
    """A version that learned from some patients, and the `risks` that it gave the `unseen`, in their order."""

    workspace: Workspace
    version: str
    unseen: Snapshots
    risks: np.ndarray


def trial(folder: Path, snapshots: Snapshots, is_known: np.ndarray, root: Path) -> Trial:
    sides = {"known": is_known, "unseen": ~is_known}
    parts = {
        site: hospitals.write_part(folder, hospitals.visits_of(snapshots, mask), root / site)
        for site, mask in sides.items()
    }
    version = hospitals.train(hospitals.configure(root, {"known": parts["known"]}, *WAREHOUSES[folder.name]))
    workspace = hospitals.configure(root, parts, *WAREHOUSES[folder.name])
    scores = hospitals.validate(workspace, version, "unseen").filter(model_version=version)
    unseen = snapshots.take(~is_known)
    risks = unseen.rows.join(scores, on="visit_id", how="left", maintain_order="left")["risk"]
    assert not risks.has_nulls()
    return Trial(workspace, version, unseen, risks.to_numpy())


def held_out_masks(name: str, snapshots: Snapshots) -> Iterator[np.ndarray]:
    if name == "nhamcs":
        yield (snapshots.rows["arrived_at"].dt.year() >= 2019).to_numpy()
    else:
        folds = patient_folds(snapshots.patients, snapshots.labels, 5, seed=0)
        yield from (folds == fold for fold in range(5))


def every_models_risks(fold: Trial, known: Snapshots) -> pl.DataFrame:
    scorer, inputs = hospitals.stored(fold.workspace, fold.version, fold.unseen)
    features = TrendFeatures().fit(known)
    untuned = (
        XGBClassifier().fit(features.transform(known), known.labels).predict_proba(features.transform(fold.unseen))
    )
    rivals = {CHAMPION: fold.risks, "untuned xgboost": untuned[:, 1].astype(float).clip(1e-9, 1 - 1e-9)}
    return scorer.risks(inputs).with_columns(**rivals)


def small_hospital(snapshots: Snapshots, events: int, seed: int) -> np.ndarray:
    """Random patients up to the one who brought this many events, or `WITHOUT_EVENTS` who had none."""
    order = np.random.default_rng(seed).permutation(len(snapshots))
    drawn = order[: np.searchsorted(snapshots.labels[order].cumsum(), events) + 1]
    if not events:
        drawn = order[snapshots.labels[order] == 0][:WITHOUT_EVENTS]
    return np.isin(snapshots.patients, snapshots.patients[drawn])


def without_each_item(scorer: Scorer, inputs: Inputs) -> dict[str, float]:
    """By item, the mean risk of a night on which nobody has it, over the mean risk with it."""
    night = inputs.snapshots.take(np.arange(min(len(inputs), LARGEST_NIGHT)))
    rows = night.rows.with_columns(site=pl.lit("known"))

    def mean_risk(item: str) -> float:
        rest = Snapshots(rows, night.values.filter(pl.col("item") != item), night.terms)
        return float(scorer.risk(replace(inputs, snapshots=rest, is_one_night=True), scorer.champion).mean())

    whole = mean_risk("")
    return {item: mean_risk(item) / whole for item in night.values["item"].unique().sort()}


def shown(estimate: Estimate) -> str:
    return "{:.4f} ({:.3f} to {:.3f})".format(*estimate)


def measure(folder: Path, scratch: Path) -> dict[str, object]:
    snapshots = hospitals.snapshots_of(folder, *WAREHOUSES[folder.name])
    masks = list(held_out_masks(folder.name, snapshots))
    folds = [
        trial(folder, snapshots, ~masks[n], scratch / f"fold{n}")
        for n in progress.track(range(len(masks)), folder.name)
    ]
    risks = pl.concat(every_models_risks(fold, snapshots.take(~mask)) for fold, mask in zip(folds, masks, strict=True))
    order = np.concatenate([np.flatnonzero(mask) for mask in masks])
    y, patients, best = snapshots.labels[order], snapshots.patients[order], risks[CHAMPION].to_numpy()
    own = {name: intervals(y, risks[name].to_numpy(), patients) for name in risks.columns}
    lead = {name: differences(y, best, risks[name].to_numpy(), patients) for name in risks.columns}
    rows = [
        {"model": name}
        | {figure: shown(own[name][figure]) for figure in ("auroc", "auprc", "slope")}
        | {f"champion's {figure} lead": shown(lead[name][figure]) for figure in ("auroc", "auprc")}
        for name in risks.columns
    ]
    print_table(pl.DataFrame(rows), f"{folder.name}: {y.sum()} events in {len(y)}")

    def small(events: int, seed: int) -> float:
        tried = trial(folder, snapshots, small_hospital(snapshots, events, seed), scratch / f"small{events}-{seed}")
        return float(auroc(tried.unseen.labels, tried.risks))

    few = {0: small(0, 0), FEW_EVENTS: np.mean([small(FEW_EVENTS, seed) for seed in range(DRAWS)])}
    print("AUROC by events at the site:", ", ".join(f"{n}: {value:.4f}" for n, value in few.items()))
    lost = without_each_item(*hospitals.stored(folds[0].workspace, folds[0].version, folds[0].unseen))
    most_moved = sorted(lost, key=lambda item: -abs(lost[item] - 1))[:3]
    print("Mean risk without an item:", ", ".join(f"{item}: {lost[item] - 1:+.0%}" for item in most_moved), flush=True)
    return {"figures": own, "champion_less_model": lead, "few_events": few, "without": lost}


def move_a_model(data: Path, scratch: Path) -> dict[str, object]:
    """On the later half of B: A's model as it came, adapted on the earlier half, and a model trained on that half."""
    a, b = (data / f"{TWO_HOSPITALS}_{letter}" for letter in "ab")
    home, away = (hospitals.configure(scratch / path.name, {"main": path}, "12h") for path in (a, b))
    version = hospitals.train(home)
    hospitals.edrisk(home, "models", "export", version, scratch / "model.zip")
    hospitals.edrisk(away, "models", "import", scratch / "model.zip")
    scores = hospitals.validate(away, version, "main")
    adapted = scores.filter(model_version=versions(away)[-1])
    is_later = pl.col("visit_id").is_in(adapted["visit_id"].implode())

    visits = hospitals.all_visits(b)
    first_later = visits.filter(is_later)["arrived_at"].min()
    halves = {"earlier": visits.filter(pl.col("arrived_at") < first_later), "later": visits.filter(is_later)}
    parts = {site: hospitals.write_part(b, rows["visit_id"], scratch / site) for site, rows in halves.items()}
    local = hospitals.train(hospitals.configure(scratch / "local", {"earlier": parts["earlier"]}, "12h"))
    there = hospitals.validate(hospitals.configure(scratch / "local", parts, "12h"), local, "later")

    sets = {
        "from A, on all of B": scores.filter(model_version=version),
        "from A": scores.filter(is_later, model_version=version),
        "from A, adapted": adapted,
        "trained at B": there.filter(model_version=local),
    }
    found = {name: judged(rows, rows["risk"].to_numpy(), 0) for name, rows in sets.items()}
    rows = [
        {"model": name, "patients with an event": each["n_cases"], "auroc": shown(each["figures"]["auroc"])}
        | {"observed / predicted": shown(each["observed_over_predicted"])}
        for name, each in found.items()
    ]
    print_table(pl.DataFrame(rows), f"{TWO_HOSPITALS}: the later half of hospital B")
    return dict(found)


def main() -> None:
    names = [*WAREHOUSES, TWO_HOSPITALS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds the warehouses")
    parser.add_argument("warehouses", nargs="*", default=names, help=", ".join(names))
    parser.add_argument("--json", type=Path, help="also write the figures here")
    arguments, results = parser.parse_args(), {}
    for name in arguments.warehouses:
        with progress.shown(), TemporaryDirectory() as scratch:
            is_move = name == TWO_HOSPITALS
            results[name] = (
                move_a_model(arguments.data, Path(scratch))
                if is_move
                else measure(arguments.data / name, Path(scratch))
            )
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
