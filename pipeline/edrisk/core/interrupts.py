"""Keeps Ctrl-C working during a query, which DuckDB reports as an ordinary error."""


def is_interrupt(error: BaseException) -> bool:
    """Whether this is the error that DuckDB raises for a Ctrl-C."""
    return type(error) is RuntimeError and str(error) == "Query interrupted"


def reraise_interrupt(error: BaseException) -> None:
    """Raise KeyboardInterrupt if `error` is DuckDB's Ctrl-C.

    Call it first in a handler of all exceptions, which would otherwise record a fault or go on to the next site.
    """
    if is_interrupt(error):
        raise KeyboardInterrupt from None
