"""Only a site's latest ticks keep a whole record. A line in the log, and the alerts' charts, stay of the others."""

import logging

import polars as pl

from edrisk.core import damage, redaction
from edrisk.core.errors import DamagedFile
from edrisk.core.storage import remove
from edrisk.workspace import artifacts, locks
from edrisk.workspace.records import PUBLISHED
from edrisk.workspace.run import Run
from edrisk.workspace.ticks import charts, days, segments
from edrisk.workspace.ticks import log as tick_log

log = logging.getLogger("edrisk")
# They are counted apart, so that a long outage does not cost the current risks their record.
PUBLISHED_KEPT, OTHERS_KEPT = 24, 3


def close(run: Run) -> None:
    """Enter a tick that has a record in the shared files, and delete the records that it makes too old."""
    (site,) = run.plan.sites
    with locks.lock(run.workspace, f"publish.{site}"):
        tick_log.enter(run)
        if (run.record / PUBLISHED).exists():
            try:
                table = damage.read_parquet(artifacts.RISKS.kept_in(run.record))
                days.enter(run, table)
                charts.keep(run, table)
            # Unlike a full disk, this would not pass, and the tick would never end.
            except (DamagedFile, pl.exceptions.PolarsError) as error:
                log.warning("The charts of tick %s could not be kept. %s", run.id, redaction.describe(error))
        # Such as that of a tick killed before it could end, or the current one while the past is replayed.
        spared = {path.name for path in run.workspace.staging.iterdir()}
        spared |= set((segments.last_tick(run.workspace, site) or ())[1:])
        own = [path for path in run.record.parent.iterdir() if path.name.partition("-")[2].rpartition("-")[0] == site]
        own.sort(key=lambda path: (path.stat().st_mtime_ns, path.name))
        published = [path for path in own if (path / PUBLISHED).exists()]
        others = [path for path in own if path not in published]
        for path in (*published[:-PUBLISHED_KEPT], *others[:-OTHERS_KEPT]):
            if path.name not in spared:
                # Readers see the folder whole or not at all.
                remove(path.rename(run.folder / "discarded"))
