"""Runs work side by side. For fits, that is faster than giving each every core, and far faster on a busy machine."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from edrisk.core.progress import track

T = TypeVar("T")
R = TypeVar("R")


@contextmanager
def meanwhile(work: Callable[[], R]) -> Iterator[Callable[[], R]]:
    """Do `work` on another thread during the block, which gets a function to call once for the result.

    On one core, that function does the work itself.
    """
    if cpu_count() == 1:
        yield work
        return
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit(work).result


def begun(items: Iterator[T], pool: ThreadPoolExecutor) -> Iterator[T]:
    """The same items, of which the pool begins to make the first two at once, except on one core."""
    if cpu_count() == 1:
        return items
    first = pool.submit(list, islice(items, 2))

    def every() -> Iterator[T]:
        yield from first.result()
        yield from items

    return every()


def side_by_side(work: Callable[[T], R], jobs: Sequence[T], description: str) -> list[R]:
    """The result of `work` for each job, in order, computed on threads with a progress bar.

    Cores that outnumber the jobs are shared out among them.
    """
    workers = max(1, min(cpu_count(), len(jobs)))
    libraries = ThreadpoolController()

    def take_share() -> None:
        # OpenMP's limit belongs to the calling thread; that of BLAS is the whole process's.
        libraries.limit(limits=cpu_count() // workers, user_api="openmp")

    with libraries.limit(limits=1, user_api="blas"), ThreadPoolExecutor(workers, initializer=take_share) as pool:
        return list(track(pool.map(work, jobs), description, total=len(jobs)))
