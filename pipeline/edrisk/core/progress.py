"""Progress bars on stderr. Outside `shown()` they cost nothing and print nothing."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

T = TypeVar("T")

console = Console(stderr=True, markup=False, highlight=False, emoji=False)
_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    MofNCompleteColumn(),
    TimeElapsedColumn(),
    console=console,
    transient=True,
    redirect_stdout=False,
)


@contextmanager
def shown() -> Iterator[None]:
    """Draw the bars of `track` during the block, if stderr is a terminal."""
    if console.is_terminal:
        with _bars:
            yield
    else:
        yield


def track(steps: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield the steps and advance a bar after each. `total` is needed only where they have no length."""
    task = _bars.add_task(description, total=len(steps) if isinstance(steps, Collection) else total)
    try:
        for step in steps:
            yield step
            _bars.advance(task)
    finally:
        _bars.remove_task(task)
