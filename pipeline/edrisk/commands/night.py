"""edrisk run."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import polars as pl

from edrisk.core import progress, redaction
from edrisk.core.errors import EdriskError
from edrisk.gates.waivers import grant
from edrisk.runner.begin import begin_night, refusal_recorded
from edrisk.runner.deliver import deliver_after_run
from edrisk.runner.execute import complete
from edrisk.runner.prefetch import loading_ahead
from edrisk.runtime import clock
from edrisk.schemas.frames import BANDS
from edrisk.schemas.stage_order import NIGHT
from edrisk.settings.config import Settings
from edrisk.workspace.folder import Workspace
from edrisk.workspace.run import require_sites


def night(
    folder: Path,
    as_of: str | None,
    sites: Sequence[str] = (),
    waive: Sequence[str] = (),
    reason: str | None = None,
    until: str | None = None,
    by: str | None = None,
) -> None:
    """Score and publish a night of each site. Failures are raised together, once all sites have been tried."""
    workspace = Workspace(folder)
    settings = workspace.settings()
    moment = clock.resolve_as_of(as_of, settings)
    require_sites(settings, sites)
    failures: list[EdriskError] = []
    for site in sites or settings.sources:
        with redaction.collected(failures):
            run = begin_night(workspace, site, moment)
            with refusal_recorded(run):
                grant(run, waive, reason, until=until, by=by)
            with progress.shown(), loading_ahead(NIGHT, run):
                complete(NIGHT, run)
            _print_summary(workspace, settings, site, moment)
            if run.card.provisional:
                print(f"Model {run.card.version} is provisional: trust the order of these risks more than their level.")
    if settings.deliver:
        deliver_after_run(workspace)
    if failures:
        worst = max(failures, key=lambda error: error.exit_code)
        raise type(worst)("\n".join(dict.fromkeys(map(str, failures))))


def _print_summary(workspace: Workspace, settings: Settings, site: str, moment: datetime) -> None:
    path = workspace.published_at(site, moment)
    assert path
    table = pl.read_parquet(path, glob=False)
    bands = ", ".join(f"{(table['risk_band'] == band).sum()} {band}" for band in reversed(BANDS))
    if unbanded := table["risk_band"].null_count():
        bands += f", {unbanded} without a band"
    bands += f"; {table['red_flag'].count()} with a red flag, {table['data_warning'].count()} with a warning"
    kind = "synthetic visits" if settings.is_synthetic else "visits"
    print(f"\n{site}, {clock.show(moment, settings.timezone_of(site))}: {len(table):,} {kind} ({bands}) in {path}")
