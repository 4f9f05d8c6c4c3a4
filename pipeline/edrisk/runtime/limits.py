"""Holds this process to the workspace's [resources]."""

import ctypes
import os
import platform
from pathlib import Path

from pydantic import BaseModel

from edrisk.settings.base import read_toml
from edrisk.settings.resources import Resources

# Read on import by Polars; by OpenMP, and so the boosters, faiss, BLAS and Arrow; by joblib's cpu_count; and by JAX.
_THREAD_COUNTS = ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "LOKY_MAX_CPU_COUNT", "PJRT_NPROC")
# The rest is for the frames that queries hand on, which DuckDB does not count.
_DUCKDB_SHARE = 0.4


class _Outline(BaseModel):
    resources: Resources = Resources()


_in_force = Resources()


def apply(workspace: Path) -> None:
    """Put the workspace's [resources] in force for this process. Call it before importing the libraries."""
    global _in_force
    config = workspace.expanduser() / "edrisk.toml"
    if config.is_file():
        _in_force = read_toml(config, _Outline).resources
    if _in_force.threads:
        os.environ.update(dict.fromkeys(_THREAD_COUNTS, str(_in_force.threads)))


def release_memory() -> None:
    """Give the system back what a stage has freed.

    The GNU C library would keep it, and Polars and DuckDB, which have their own allocators, could not use it.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def for_duckdb() -> dict[str, str]:
    """DuckDB's options for the limits in force. Past its memory limit, it spills to disk."""
    threads = {"threads": str(_in_force.threads)} if _in_force.threads else {}
    return {"memory_limit": f"{int(_DUCKDB_SHARE * _in_force.memory)}B", **threads}
