"""Files that appear whole or not at all, and that say which format they are in."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ValidationError

from edrisk.core.errors import DamagedFile, EdriskError

FORMAT_VERSION = 2


def _is_readable(version: int) -> int:
    if version > FORMAT_VERSION:
        raise ValueError(f"format {version} is newer than this edrisk reads ({FORMAT_VERSION}). Upgrade edrisk.")
    return version


FormatVersion = Annotated[int, AfterValidator(_is_readable)]
_Shape = TypeVar("_Shape", bound=BaseModel)


def require_plain(path: Path) -> None:
    """Raise EdriskError if the path has a ? or a backslash.

    DuckDB takes a ? for the start of options and a backslash for a slash, and then looks in another place.
    """
    if any(character in path.as_posix() for character in "?\\"):
        raise EdriskError(f"{path} has a ? or a backslash in its path, which DuckDB cannot open. Rename it.")


def remove(path: Path) -> None:
    """Delete a file or a whole folder, if it exists."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def atomically(target: Path, scratch: Path | None = None, *, is_durable: bool = True) -> Iterator[Path]:
    """Yield a path at which to build a file or folder, then rename it to `target`.

    Pass `scratch` when readers glob the target's folder, so that they never meet a draft. Unless it `is_durable`, a
    power cut may leave the target damaged.
    """
    scratch = scratch or target.parent
    scratch.mkdir(parents=True, exist_ok=True)
    draft = scratch / f".{target.name}.{secrets.token_hex(4)}.draft"
    try:
        yield draft
        for path in (*draft.rglob("*"), draft) if is_durable else ():
            _flush(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.replace(target)
        if is_durable:
            _flush(target.parent)
    finally:
        remove(draft)


def write_json(path: Path, content: dict[str, Any], *, is_durable: bool = True) -> None:
    """Store the content atomically, marked with today's format version."""
    text = json.dumps({"format_version": FORMAT_VERSION, **content}, ensure_ascii=False, indent=1, default=str)
    with atomically(path, is_durable=is_durable) as draft:
        draft.write_text(text, encoding="utf-8")


def read_json(path: Path) -> dict[str, Any]:
    """What `write_json` stored. Raises DamagedFile, EdriskError for a newer format, or OSError if it is missing."""
    try:
        content: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
    except ValueError:
        raise DamagedFile.at(path) from None
    if not (isinstance(content, dict) and isinstance(content.get("format_version"), int)):
        raise DamagedFile.at(path)
    try:
        _is_readable(content.pop("format_version"))
    except ValueError as error:
        raise EdriskError(f"{path}: {error}") from None
    return content


def read_as(path: Path, shape: type[_Shape]) -> _Shape:
    """As `read_json`, parsed into `shape`. Content of another shape raises DamagedFile."""
    try:
        return shape.model_validate(read_json(path))
    except ValidationError:
        raise DamagedFile.at(path) from None
