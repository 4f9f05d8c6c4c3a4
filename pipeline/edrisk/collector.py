"""Keeps Python's garbage collector from searching the libraries, which took a third of a small night's time."""

import atexit
import gc


def spare_the_libraries() -> None:
    """For a process of our own, before it imports them."""
    # Importing makes millions of objects that all stay, and by default every 700th starts a collection.
    gc.set_threshold(50_000)
    # Nor is it worth taking them apart at the end.
    atexit.register(gc.freeze)
