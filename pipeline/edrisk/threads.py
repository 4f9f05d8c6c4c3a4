"""Runs many small fits side by side, which is faster than giving each one every core."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from joblib import cpu_count

from edrisk.progress import track

T = TypeVar("T")
R = TypeVar("R")


def side_by_side(work: Callable[[T], R], jobs: Sequence[T], description: str) -> list[R]:
    with ThreadPoolExecutor(cpu_count()) as pool:
        return list(track(pool.map(work, jobs), description, total=len(jobs)))
