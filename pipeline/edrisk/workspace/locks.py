"""Who may work on what. The system frees a dead process's locks, so none can outlast a crash."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from filelock import FileLock, Timeout

from edrisk.core.errors import Busy
from edrisk.settings.base import format_duration
from edrisk.workspace.folder import Workspace

log = logging.getLogger("edrisk")


def lock(workspace: Workspace, name: str) -> FileLock:
    """The workspace's lock of this name, not yet acquired. Entering it waits for as long as it takes."""
    # A soft lock would outlive its holder, and stop every later night.
    return FileLock(workspace.locks / f"{name}.lock", fallback_to_soft=False, thread_local=False)


@contextmanager
def exclusive(workspace: Workspace, name: str, timeout: timedelta) -> Iterator[None]:
    """Hold the lock of this name, such as `live.main` or `train`. Raises Busy if it is not free within `timeout`."""
    held = lock(workspace, name)
    try:
        held.acquire(blocking=False)
    except Timeout:
        log.info("Another run is at work (%s). Waiting for up to %s.", name, format_duration(timeout))
        try:
            held.acquire(timeout=timeout.total_seconds())
        except Timeout:
            raise Busy(
                f"Another run ({name}) is still at work in {workspace.root}. Run again when it has ended, "
                "or raise overlap_wait under [schedule]."
            ) from None
    try:
        yield
    finally:
        held.release()
