"""Refits the chosen models on all mature rows, stores them as a version, and decides on its promotion."""

import hashlib
import logging
import platform
import shutil
from importlib.metadata import version as installed_version

import polars as pl
import xgboost

from edrisk import clock, engine
from edrisk.errors import GateStop
from edrisk.evaluation.alerts import recalibrated
from edrisk.evaluation.evidence import EVIDENCE, FINDINGS
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.screen import FEWEST_VISITS
from edrisk.gates.profile import site_profile
from edrisk.models import checksums, promotions, provenance
from edrisk.models.card import CARD, Card, ItemName, SiteCard, read_card
from edrisk.models.registry import DEEP
from edrisk.models.scorer import Scorer
from edrisk.reports.model import refresh_model_reports, write_model_report
from edrisk.run import Counts, Run
from edrisk.safety.ignorance import familiar_ages
from edrisk.settings.config import BandCuts
from edrisk.snapshots.frames import Snapshots
from edrisk.stages.learn import held_out
from edrisk.stages.periods import part, rows_of, whole_periods
from edrisk.stages.prepare import landmarks_of, read_habits
from edrisk.storage import atomically, read_json, write_json
from edrisk.training import fit as fitting

log = logging.getLogger("edrisk")
_SHAPING = {"decimal", "sex_codes", "records_events_after_departure", "leave_out", "item_mappings"}
_LIBRARIES = ("edrisk", "duckdb", "polars", "numpy", "scikit-learn", "lightgbm", "faiss-cpu", "great-expectations")


def refit(run: Run) -> Counts:
    scorer, settings = Scorer.load(run.folder / "candidate"), run.settings.training
    snapshots, more = (part(run, f"{kind}{'refit' if settings.refit else 'train'}") for kind in ("", "more_"))
    if settings.refit:
        held = (held_out(run, name, scorer.recipe) for name in ("validation", "test"))
        scorer = fitting.refit(scorer, snapshots, held, settings, FuzzyEvaluator.load(run.rules), more)
    scorer.save(run.folder / "released")
    return {"snapshots": len(snapshots) + len(more)}


def store(run: Run) -> Counts:
    folder = run.workspace.models / run.new_version
    if not folder.exists():
        provenance.register(run.workspace, run.new_version, f"Run {run.id} trained it.")
        with atomically(folder, scratch=run.folder) as draft:
            shutil.copytree(run.folder / "released", draft / "scorer")
            shutil.copytree(run.rules, draft / "rules")
            shutil.copyfile(run.folder / EVIDENCE, draft / EVIDENCE)
            write_json(draft / CARD, _card(run).model_dump(mode="json"))
            checksums.record(draft)
    return {}


def promote(run: Run) -> Counts:
    workspace, card = run.workspace, read_card(run.workspace, run.new_version)
    with promotions.lock(workspace):
        if reason := promotions.automatic_reason(workspace, card):
            promotions.promote(workspace, card.version, reason, by="edrisk")
    if card.comparison:
        log.info("Against model %s: %s", card.comparison.version, card.comparison.verdict)
    report = write_model_report(workspace, card.version)
    log.info("The model's report: %s", report)
    refresh_model_reports(workspace)
    if card.faults:
        raise GateStop(f"Model {card.version} is stored but not promoted. {' '.join(card.faults)} See {report}.")
    return {"promoted": int(card.version in promotions.in_service(workspace))}


def _card(run: Run) -> Card:
    snapshots, scorer = part(run, "refit"), Scorer.load(run.folder / "released")
    sites, labels, everyone = {}, [], landmarks_of(run, run.plan.sites).rows
    for site in run.plan.sites:
        landmarks = set(everyone.filter(site=site)["landmark"])
        with engine.connect(run.database(site)) as db:
            labels.append(db.sql("SELECT item, name, standard_unit FROM items ORDER BY n_rows DESC, name").pl())
            sites[site] = SiteCard(
                habits=read_habits(run, site),
                landmarks=[name for name in run.settings.training.landmarks if name in landmarks],
                profile=site_profile(db, run.plan.as_of),
                settings=run.settings.sources[site].model_dump(mode="json", include=_SHAPING, exclude_defaults=True),
            )
    learned = snapshots.latest().values["item"].value_counts().filter(pl.col("count") >= FEWEST_VISITS)
    items = pl.concat(labels).join(learned, on="item", how="semi", maintain_order="left").unique("item", keep="first")
    last_seen = everyone if run.settings.training.refit else whole_periods(run)["validation"]
    findings = read_json(run.folder / FINDINGS)
    if run.settings.training.refit and not run.settings.bands.thresholds:
        before = Scorer.load(run.folder / "candidate").calibrators[scorer.champion]
        findings["bands"] = recalibrated(BandCuts(**findings["bands"]), before, scorer.calibrators[scorer.champion])
    networks = ("keras", "jax") if set(scorer.models) & set(DEEP) else ()
    return Card(
        version=run.new_version,
        created_at=clock.now(),
        as_of=run.plan.as_of,
        is_synthetic=run.settings.is_synthetic,
        outcome=run.settings.outcome,
        training=run.settings.training,
        sites=sites,
        items={item: ItemName(name=name, unit=unit) for item, name, unit in items.sort("item").iter_rows()},
        champion=scorer.champion,
        familiar_ages=familiar_ages(pl.concat([snapshots.rows, rows_of(run, "more_refit")])),
        learned_through=last_seen.select(pl.max("arrived_at")).item(),
        run_id=run.id,
        has_checksums=True,
        data_fingerprint=_fingerprint(snapshots),
        libraries={"python": platform.python_version(), "xgboost": xgboost.__version__}
        | {name: installed_version(name) for name in (*_LIBRARIES, *networks)},
        **findings,
    )


def _fingerprint(snapshots: Snapshots) -> str:
    """The same for the same snapshots, whatever the order of their rows and the format of the source."""
    sums = [frame.hash_rows().sum() for frame in (snapshots.rows, snapshots.values, snapshots.terms)]
    return hashlib.sha256(repr(sums).encode()).hexdigest()[:16]
