"""Calls a function and dies by kill -9 at an exact point of it. Only for a child process."""

import os
import signal
import sys
from fnmatch import fnmatch

import polars as pl


def _die():
    os.kill(os.getpid(), signal.SIGKILL)


def before_rename(pattern, function, *arguments):
    """Just before a file or folder gets a path that matches the pattern."""

    def watch(event, details):
        if event == "os.rename" and fnmatch(details[1], f"*/{pattern}"):
            _die()

    sys.addaudithook(watch)
    function(*arguments)


def halfway_through_the_published_table(function, *arguments):
    write = pl.DataFrame.write_parquet

    def write_half(table, path, **options):
        write(table, path, **options)
        if "run_kind" in options.get("metadata", {}):
            os.truncate(path, path.stat().st_size // 2)
            _die()

    pl.DataFrame.write_parquet = write_half
    function(*arguments)
