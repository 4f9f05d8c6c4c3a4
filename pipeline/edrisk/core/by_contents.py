"""Caches what is made from a folder's files, by what those files hold."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, wraps
from pathlib import Path
from threading import RLock
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class _Files:
    folder: Path = field(compare=False)
    contents: tuple[bytes | None, ...]


def by_contents(*names: str) -> Callable[[Callable[[Path], T]], Callable[[Path], T]]:
    """Decorates a function of a folder that reads only the named files. Callers must not change its result.

    Each run has its own copy of the rules, so every site and night whose copies are alike shares one result.
    """

    def decorate(load: Callable[[Path], T]) -> Callable[[Path], T]:
        cached, loading = lru_cache(maxsize=4)(lambda files: load(files.folder)), RLock()

        @wraps(load)
        def load_once(folder: Path) -> T:
            try:
                contents = tuple((folder / name).read_bytes() if (folder / name).exists() else None for name in names)
            except OSError:
                # It has its own words for that.
                return load(folder)
            # A second thread waits for the first, and does not do the same work beside it.
            with loading:
                return cached(_Files(folder, contents))

        return load_once

    return decorate
