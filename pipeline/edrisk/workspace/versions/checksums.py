"""The SHA-256 of each file of a model version, by which a damaged file is refused before it is parsed."""

import hashlib
import json
import os
import re
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel

from edrisk.core.damage import damaged, require_present
from edrisk.core.storage import read_as, write_json
from edrisk.workspace.versions.files import CARD, CHECKSUMS, EVIDENCE, RULES, SCORER

# Not whatever else a file manager or an editor leaves there.
STORED = re.compile(
    rf"{re.escape(CARD)}|{re.escape(EVIDENCE)}|{RULES}/\w+\.(toml|csv)|{SCORER}/\w[\w.]*\.(json|parquet|txt|ubj)"
)


class Checksums(BaseModel):
    """The content of a version's checksums.json."""

    # By path within the version's folder.
    files: dict[str, str]
    # Of `files`, so that a fault in this list is not blamed on a sound file.
    digest: str


def are_recorded(folder: Path) -> bool:
    """Whether the version in this folder has checksums. Release 0.1.0 stored none."""
    return (folder / CHECKSUMS).exists()


def record(folder: Path) -> None:
    """Store the checksums of the version's files as they stand."""
    names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))
    files = {name: _checksum(folder, name) for name in names if STORED.fullmatch(name)}
    write_json(folder / CHECKSUMS, Checksums(files=files, digest=_digest(files)).model_dump())


def verify(folder: Path, only: str | None = None) -> None:
    """Raise DamagedFile for the first file that is missing or not as it was stored. `only` names one to look at."""
    require_present(folder / CHECKSUMS)
    files = _recorded(folder / CHECKSUMS, (folder / CHECKSUMS).read_bytes())
    for name in [only] if only else files:
        if _checksum(folder, name) != files.get(name):
            raise damaged(folder / name, "is damaged or was edited: its checksum is not the one that was stored")


@lru_cache(maxsize=8)
def _recorded(path: Path, _content: bytes) -> dict[str, str]:
    recorded = read_as(path, Checksums)
    if recorded.digest != _digest(recorded.files):
        raise damaged(path)
    return recorded.files


def _digest(files: dict[str, str]) -> str:
    return hashlib.sha256(json.dumps(files, sort_keys=True).encode()).hexdigest()


def _checksum(folder: Path, name: str) -> str:
    try:
        # A model has hundreds of files, and making a Path of each takes longer than asking for its state.
        status = os.stat(f"{folder}/{name}")  # noqa: PTH116
        return _hash(folder, name, (status.st_ino, status.st_size, status.st_ctime_ns))
    except OSError as error:
        require_present(folder / name)
        raise damaged(folder / name, f"cannot be read ({error.strerror})") from None


# Each stage verifies its model, and a file that was not written since need not be read again.
@lru_cache(maxsize=4096)
def _hash(folder: Path, name: str, _state: tuple[int, ...]) -> str:
    with (folder / name).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
