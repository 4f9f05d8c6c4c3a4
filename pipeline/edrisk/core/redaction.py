"""Tells of an exception without its text, which may quote a patient's row or a password."""

import errno
import os
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edrisk.core.errors import Crash, EdriskError
from edrisk.core.interrupts import reraise_interrupt

DEBUG = "EDRISK_DEBUG"


def is_debugging() -> bool:
    """Whether EDRISK_DEBUG is set, which lets tracebacks and libraries' own messages through."""
    return bool(os.environ.get(DEBUG))


def describe(error: BaseException) -> str:
    """A sentence on the error that is safe to show. Of an unexpected one it gives only the type and place."""
    if isinstance(error, EdriskError):
        return str(error)
    if not isinstance(error, Exception):
        return "The run was interrupted."
    # DuckDB, Polars and the boosters put the system's words into exceptions of their own.
    for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        if os.strerror(code) in str(error):
            return f"The disk is full ({os.strerror(code)}). Free some space or set [retention], and run again."
    if isinstance(error, OSError) and error.errno:
        return f"{os.strerror(error.errno)}{f': {error.filename}' if error.filename else ''}."
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if Path(frame.filename).is_relative_to(Path(__file__).parents[1])]
    places = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in reversed(ours[-4:]))
    return (
        f"An unexpected {type(error).__name__}{f' at {places}' if places else ''}. Its text may quote patients' rows, "
        f"and is shown only by a command run with {DEBUG}=1."
    )


@contextmanager
def collected(failures: list[EdriskError], prefix: str = "") -> Iterator[None]:
    """Add whatever the block raises to `failures`, so that the next site still runs.

    Ctrl-C and SystemExit pass through, and so does an unexpected error while debugging.
    """
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        raise
    # Polars' panics are not Exceptions.
    except BaseException as error:
        reraise_interrupt(error)
        if is_debugging() and not isinstance(error, EdriskError):
            raise
        # A folder that is closed to this user is a fault of the set-up.
        ours = EdriskError(describe(error)) if isinstance(error, PermissionError) else as_ours(error)
        failures.append(type(ours)(f"{prefix}{ours}") if prefix else ours)


def as_ours(error: BaseException) -> EdriskError:
    """The error itself if it is an EdriskError, and otherwise a Crash whose message is safe to show."""
    return error if isinstance(error, EdriskError) else Crash(describe(error))


def gist(message: str) -> str:
    """What stays the same in a message while its fault lasts. Counts, times and run ids do not."""
    return re.sub(r"\S*\d\S*", "#", message)
