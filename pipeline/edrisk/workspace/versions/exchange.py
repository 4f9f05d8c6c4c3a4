"""Moves a model between hospitals, as one zip file that holds no patient's data and no site's settings."""

import re
import shutil
import zipfile
import zlib
from copy import copy
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from edrisk.core.errors import DamagedFile, EdriskError
from edrisk.core.storage import atomically, read_as, write_json
from edrisk.features.recipe import Recipe
from edrisk.models.scorer import Scorer
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions import checksums, lineage, promotions
from edrisk.workspace.versions.card import Card, read_card
from edrisk.workspace.versions.files import CARD, CHECKSUMS, RULES, SCORER
from edrisk.workspace.versions.store import familiar_ages_of, load_scorer

# The medians and split points of a shorter history could be single patients' values.
FEWEST_PATIENTS = 100
# The demo's model has about a hundred files and 30 MB.
MOST_FILES, MOST_BYTES = 10_000, 2**31
_VERSION = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{8}")


def export_model(workspace: Workspace, version: str, target: Path) -> None:
    """Write the version's models and rules to `target`. Raises EdriskError if it is damaged, or too small to share."""
    stored, card = load_scorer(workspace, version), read_card(workspace, version)
    if card.provisional and not card.adapted_from and card.provisional.n_patients < FEWEST_PATIENTS:
        raise EdriskError(
            f"Model {version} rests on fewer than {FEWEST_PATIENTS} patients, so its stored values could point at "
            "one of them. It is little more than the clinical prior, which `edrisk train` gives every site."
        )
    scorer = Scorer(_without_rare_items(stored.recipe), stored.models, stored.calibrators, stored.ratios, card.champion)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        scorer.save(folder / SCORER)
        shutil.copytree(workspace.stored_rules(version), folder / RULES)
        write_json(folder / CARD, _travelling_card(workspace, card).model_dump(mode="json"))
        checksums.record(folder)
        with atomically(target) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
            for name in sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*")):
                if _belongs(name):
                    archive.write(folder / name, name)


def _without_rare_items(recipe: Recipe) -> Recipe:
    """Release 0.1.0's screen names every item that it dropped, even a label that one patient has."""
    lean = copy(recipe)
    lean.screen = copy(recipe.screen)
    lean.screen.variables_ = recipe.screen.variables_.filter(pl.col("is_kept"))
    return lean


def _travelling_card(workspace: Workspace, card: Card) -> Card:
    """What is not listed here stays at home: the sites' settings and profiles, counts of events, and warnings."""

    def next_midnight(arrival: datetime) -> datetime:
        return datetime.combine(arrival.astimezone(UTC).date() + timedelta(days=1), time(), UTC)

    kept = {"version", "created_at", "as_of", "is_synthetic", "outcome", "training", "items", "champion", "bands"}
    return Card(
        **{name: getattr(card, name) for name in (*kept, "test", "histories", "data_fingerprint", "libraries")},
        sites={},
        familiar_ages=familiar_ages_of(workspace, card),
        learned_through=next_midnight(card.learned_through),
        ranges=lineage.ranges(card),
        faults=card.faults,
        warnings=_caveats(card),
        has_checksums=True,
    )


def _caveats(card: Card) -> list[str]:
    """The warnings themselves may hold counts."""
    if not card.sites:
        return card.warnings
    if card.provisional:
        return ["It was provisional at the hospital that exported it, which had too few events to test it."]
    asking = "It had warnings at the hospital that exported it. Ask for its report there."
    return [asking] if card.warnings else []


def _belongs(name: str) -> bool:
    return name == CHECKSUMS or bool(checksums.STORED.fullmatch(name))


def import_model(workspace: Workspace, source: Path) -> tuple[Card, bool]:
    """Store the model of an exported file, and return its card and whether it is new here. It is not put in service.

    Raises EdriskError, and stores nothing, unless the file is a whole export that this edrisk can read.
    """
    workspace.staging.mkdir(exist_ok=True)
    with TemporaryDirectory(prefix=".import", dir=workspace.staging) as scratch:
        folder = Path(scratch) / "model"
        _unpack(source, folder)
        try:
            checksums.verify(folder)
            card = read_as(folder / CARD, Card)
            Scorer.load(folder / SCORER)
        except DamagedFile:
            raise EdriskError(f"{source} is damaged or was edited. Ask for it to be exported again.") from None
        if card.sites or not _VERSION.fullmatch(card.version):
            raise EdriskError(f"{source} was not written by `edrisk models export`.")
        target = workspace.models / card.version
        with promotions.lock(workspace):
            if target.exists():
                return read_card(workspace, card.version), False
            with atomically(target, scratch=Path(scratch)) as draft:
                folder.rename(draft)
    return card, True


def _unpack(source: Path, folder: Path) -> None:
    if not source.is_file():
        raise EdriskError(f"There is no file {source}. Name one that `edrisk models export` wrote.")
    try:
        with zipfile.ZipFile(source) as archive:
            members = archive.infolist()
            if len(members) > MOST_FILES or sum(member.file_size for member in members) > MOST_BYTES:
                raise EdriskError(f"{source} unpacks to more than a model may: {MOST_FILES:,} files, or 2 GB.")
            if CARD not in archive.namelist():
                raise EdriskError(f"{source} was not written by `edrisk models export`: it has no {CARD}.")
            archive.extractall(folder, [member for member in members if _belongs(member.filename)])
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise EdriskError(f"{source} is cut short, damaged, or no file that `edrisk models export` wrote.") from None
