"""Keeps DuckDB from writing to a network file system, where its makers warn of stalls and spurious errors."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from duckdb import DuckDBPyConnection
from filelock import FileLock

from edrisk.core.storage import atomically
from edrisk.runtime import engine

_MOUNTS = Path("/proc/self/mounts")
_NETWORK_TYPES = re.compile(r"nfs4?|cifs|smb3|ceph|lustre|gpfs|fuse\.(glusterfs|sshfs|ceph-fuse)")
_PREFIX, _LOCK = "edrisk-scratch-", "in-use.lock"
# By then, a new folder has its lock.
_SETTLED_SECONDS = 60
# By their paths on the network.
_open_copies: dict[Path, DuckDBPyConnection] = {}


def is_on_network(path: Path) -> bool:
    """Whether Linux lists the path's file system as NFS, SMB or the like."""
    real, types = path.resolve(), {}
    with suppress(OSError):
        for line in _MOUNTS.read_bytes().splitlines():
            _, point, kind, *_ = os.fsdecode(line).split(" ")
            types[point.replace(r"\040", " ")] = kind
    mounted = next((types[str(folder)] for folder in (real, *real.parents) if str(folder) in types), "")
    return bool(_NETWORK_TYPES.fullmatch(mounted))


@contextmanager
def scratch_folder(near: Path, prefix: str = "") -> Iterator[Path]:
    """A private temporary folder in `near` or, if that is on the network, in the machine's temporary folder."""
    if not is_on_network(near):
        with TemporaryDirectory(dir=near, prefix=prefix) as folder:
            yield Path(folder)
        return
    _remove_abandoned()
    with TemporaryDirectory(prefix=_PREFIX) as folder, FileLock(Path(folder, _LOCK)):
        yield Path(folder)


def _remove_abandoned() -> None:
    """A killed process leaves patients' rows here, where the clearing of the workspace does not reach."""
    for folder in Path(gettempdir()).glob(f"{_PREFIX}*"):
        # That includes a lock which is held.
        with suppress(OSError):
            found = folder.lstat()
            if found.st_uid == os.getuid() and found.st_mtime < time.time() - _SETTLED_SECONDS:
                with FileLock(folder / _LOCK, blocking=False):
                    shutil.rmtree(folder)


def put(draft: Path, target: Path) -> None:
    """Make a file of a `scratch_folder` appear whole at `target`."""
    if is_on_network(target):
        with atomically(target) as copy:
            shutil.copyfile(draft, copy)
    else:
        draft.replace(target)


@contextmanager
def opened(path: Path) -> Iterator[DuckDBPyConnection]:
    """A connection to a DuckDB file, or on the network to a copy, whose changes go back if the block ends well."""
    if outer := _open_copies.get(path):
        with engine.connect_again(outer) as db:
            yield db
    elif not is_on_network(path):
        with engine.connect(path) as db:
            yield db
    else:
        with scratch_folder(path.parent) as scratch:
            copy = scratch / path.name
            if path.exists():
                shutil.copyfile(path, copy)
                # Any write then shows, however coarse the clock.
                os.utime(copy, (0, 0))
            with engine.connect(copy) as db:
                _open_copies[path] = db
                try:
                    yield db
                finally:
                    del _open_copies[path]
                db.execute("CHECKPOINT")
            if copy.stat().st_mtime:
                put(copy, path)
