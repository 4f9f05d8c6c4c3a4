"""How much memory this process can have: the machine's, or less inside a container or a limited service."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def available_bytes() -> int:
    """The lowest of the physical memory and the limits of this process's control groups, of version 1 or 2."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _limit_files():
        # A group without a limit says "max".
        with suppress(OSError, ValueError):
            limits.append(int(path.read_bytes()))
    return min(limits)


def _limit_files() -> Iterator[Path]:
    """Of the groups above too, since their limits bind as well, and a container sees its own group as the top."""
    with suppress(OSError):
        for line in os.fsdecode(_MEMBERSHIP.read_bytes()).splitlines():
            _, controllers, group = line.split(":", 2)
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                if not controllers:
                    yield _GROUPS / folder / "memory.max"
                elif "memory" in controllers.split(","):
                    yield _GROUPS / "memory" / folder / "memory.limit_in_bytes"
