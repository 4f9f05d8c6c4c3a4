"""The stage `store`: makes the released models an immutable version, with its card and checksums."""

import hashlib
import platform
import shutil
from importlib.metadata import version as installed_version

import polars as pl
import xgboost

from edrisk.core.storage import atomically, read_json, write_json
from edrisk.evaluation.bands import recalibrated
from edrisk.features.screen import IS_SHARED
from edrisk.gates.profile import site_profile
from edrisk.models.scorer import Scorer
from edrisk.runtime import clock
from edrisk.safety.ignorance import familiar_ages
from edrisk.schemas.profile import ItemName
from edrisk.settings.config import BandCuts
from edrisk.settings.model_names import DEEP
from edrisk.snapshots.frames import Snapshots
from edrisk.workspace import artifacts
from edrisk.workspace.run import Counts, Run
from edrisk.workspace.training_data import (
    is_provisional,
    landmarks_of,
    part,
    read_conventions,
    rows_of,
    validated_card,
    whole_periods,
)
from edrisk.workspace.versions import checksums, lineage, provenance
from edrisk.workspace.versions.card import Card, SiteCard
from edrisk.workspace.versions.files import CARD, EVIDENCE, RULES, SCORER
from edrisk.workspace.versions.store import familiar_ages_of

_SHAPING = {"decimal", "sex_codes", "records_events_after_departure", "leave_out", "item_mappings"}
_LIBRARIES = ("edrisk", "duckdb", "polars", "numpy", "scikit-learn", "lightgbm", "faiss-cpu", "great-expectations")


def store(run: Run) -> Counts:
    """Write the new version's folder whole, and register it as trained here. One that exists is left as it is."""
    folder = run.workspace.models / run.new_version
    if not folder.exists():
        provenance.register(run.workspace, run.new_version, f"Run {run.id} trained it.")
        with atomically(folder, scratch=run.folder) as draft:
            shutil.copytree(artifacts.RELEASED.path(run), draft / SCORER)
            shutil.copytree(run.rules, draft / RULES)
            shutil.copyfile(artifacts.EVIDENCE.path(run), draft / EVIDENCE)
            write_json(draft / CARD, _card(run).model_dump(mode="json"))
            checksums.record(draft)
    return {}


def _card(run: Run) -> Card:
    sites, labels, histories, everyone = {}, [], [], landmarks_of(run, run.plan.sites).rows
    is_refitted = run.settings.training.refit and not is_provisional(run)
    last_seen = everyone if is_refitted or is_provisional(run) else whole_periods(run)["validation"]
    through = last_seen.select(pl.max("arrived_at")).item()
    for site in run.plan.sites:
        landmarks = set(everyone.filter(site=site)["landmark"])
        with artifacts.STAGED.connect(run, site) as db:
            labels.append(db.sql("SELECT item, name, standard_unit FROM items ORDER BY n_rows DESC, name").pl())
            histories.append(lineage.history(db, through))
            sites[site] = SiteCard(
                conventions=read_conventions(run, site),
                landmarks=[name for name in run.settings.training.moments if name in landmarks],
                profile=site_profile(db, run.plan.as_of),
                settings=run.settings.sources[site].model_dump(mode="json", include=_SHAPING, exclude_defaults=True),
            )
    # Read after the profiles, which need the memory.
    snapshots, scorer = part(run, "refit"), Scorer.load(artifacts.RELEASED.path(run))
    learned = snapshots.with_patients(snapshots.values["snapshot", "item"]).group_by("item").agg(is_shared=IS_SHARED)
    learned = learned.filter("is_shared")
    items = pl.concat(labels).join(learned, on="item", how="semi", maintain_order="left").unique("item", keep="first")
    findings = read_json(artifacts.EVALUATION.path(run))
    if is_refitted and not run.settings.bands.thresholds:
        before = Scorer.load(artifacts.CANDIDATE.path(run)).calibrators[scorer.champion]
        findings["bands"] = recalibrated(BandCuts(**findings["bands"]), before, scorer.calibrators[scorer.champion])
    networks = ("keras", "jax") if set(scorer.models) & set(DEEP) else ()
    card = Card(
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
        learned_through=through,
        histories=histories,
        run_id=run.id,
        has_checksums=True,
        data_fingerprint=_fingerprint(snapshots),
        libraries={"python": platform.python_version(), "xgboost": xgboost.__version__}
        | {name: installed_version(name) for name in (*_LIBRARIES, *networks)},
        **findings,
    )
    return _with_what_it_inherits(run, card) if run.plan.validated_version else card


def _with_what_it_inherits(run: Run, card: Card) -> Card:
    """An adapted version knows what its models knew. At this workspace's other sites, the earlier version goes on."""
    earlier = validated_card(run)
    is_own = provenance.is_own(run.workspace, earlier)
    others = earlier.scorers if is_own and not earlier.faults else earlier.other_sites if is_own else {}
    inherited = {
        # Another hospital's clock says nothing of these patients' future.
        "as_of": max(card.as_of, earlier.as_of) if is_own else card.as_of,
        "is_synthetic": card.is_synthetic or earlier.is_synthetic,
        "items": earlier.items,
        "familiar_ages": familiar_ages_of(run.workspace, earlier),
        "histories": earlier.histories + card.histories,
        "ranges": lineage.ranges(earlier),
        "adapted_from": earlier.version,
        "other_sites": {site: version for site, version in others.items() if site not in card.sites},
    }
    return card.model_copy(update=inherited)


def _fingerprint(snapshots: Snapshots) -> str:
    """The same for the same snapshots, whatever the order of their rows and the format of the source."""
    sums = [frame.hash_rows().sum() for frame in (snapshots.rows, snapshots.values, snapshots.terms)]
    return hashlib.sha256(repr(sums).encode()).hexdigest()[:16]
