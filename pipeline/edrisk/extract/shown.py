"""Reads a site's `show_columns`. They go into a table of their own, which neither cleaning nor any report opens."""

import logging
from contextlib import ExitStack
from pathlib import Path

import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.extract.feed import Feed
from edrisk.extract.locations import open_feeds
from edrisk.runtime.local_disk import scratch_folder
from edrisk.settings.source import Source

log = logging.getLogger(__name__)
_SCHEMA = dict.fromkeys(("visit_id", "column_name", "value"), pl.String)


def shown_values(visits: Feed, ids: pl.Series) -> pl.DataFrame:
    """These visits' rows for the table `shown`. A column that cannot be read is a warning, and stays empty."""
    for name in visits.unmatched_shown:
        log.warning("%s Until then it is empty in current_risks and alerts.", _lacks(name, visits))
    try:
        return _read(visits, ids)
    except EdriskError as fault:
        log.warning("%s The run goes on without its show_columns.", fault)
        return pl.DataFrame(schema=_SCHEMA)


def require_shown(source: Source, ids: pl.Series, scratch: Path, *, site: str, base: Path, timezone: str) -> None:
    """Raises EdriskError unless every one of the source's `show_columns` can be read for these visits."""
    with scratch_folder(scratch) as folder, ExitStack() as stack:
        visits = open_feeds(source, stack, Path(folder), site=site, base=base, timezone=timezone)["emg_visit"]
        if visits.unmatched_shown:
            raise EdriskError(_lacks(visits.unmatched_shown[0], visits))
        _read(visits, ids)


def _read(visits: Feed, ids: pl.Series) -> pl.DataFrame:
    parts = (rows.unpivot(index="visit_id", variable_name="column_name") for rows in visits.shown(ids))
    return pl.concat([pl.DataFrame(schema=_SCHEMA), *parts]).drop_nulls("value")


def _lacks(name: str, visits: Feed) -> str:
    return (
        f"emg_visit has no column, or several, for {name} of show_columns. Add it to the table or its select, or give "
        f'your name for it under [{visits.section}.tables.emg_visit]: columns = {{ {name} = "your name" }}.'
    )
