"""Settings of the whole process, which only a program of our own may make."""

import atexit
import gc
import os
import sys


def tune_process() -> None:
    """Make garbage collection rarer and idle threads quieter. Call it before importing the libraries."""
    # Importing makes millions of objects that all stay. Searching them took a third of a small night's time.
    gc.set_threshold(50_000)
    # Nor is it worth taking them apart at the end.
    atexit.register(gc.freeze)
    # A thread that comes back from a short call of a library would wait 5 ms for one that runs Python.
    sys.setswitchinterval(0.0005)
    calm_idle_threads()
    return_idle_memory()


def calm_idle_threads() -> None:
    """Make OpenMP's idle threads sleep sooner, unless the user has set that. Call it before OpenMP is loaded.

    By default they spin for milliseconds, which takes cores from other runs on the same worker.
    """
    os.environ.setdefault("GOMP_SPINCOUNT", "20000")


def return_idle_memory() -> None:
    """Make Polars give back what it has freed, unless the user has set its allocator. Call it before importing Polars.

    By itself it does so only while it is at work, so the boosters and DuckDB would find hundreds of megabytes taken.
    """
    if sys.platform == "linux":
        os.environ.setdefault("_RJEM_MALLOC_CONF", "background_thread:true,muzzy_decay_ms:0")
