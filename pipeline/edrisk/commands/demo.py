"""edrisk demo."""

import logging
import shlex
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

from edrisk.analysts.query import query
from edrisk.commands.init import create, machine_zone
from edrisk.commands.night import night
from edrisk.commands.train import train
from edrisk.core.errors import EdriskError
from edrisk.core.output import print_table
from edrisk.core.small_counts import FEWEST_SHOWN, MISSING, share_or_bound
from edrisk.core.storage import remove
from edrisk.runtime import clock
from edrisk.settings.config import Settings, Site
from edrisk.synthetic import warehouse
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions.card import read_evidence, versions

log = logging.getLogger("edrisk")

_TOP_RISKS = """
SELECT row_number() OVER (ORDER BY risk DESC) AS rank, visit_id, status, risk, risk_band, red_flag, reason_1
FROM risk_scores WHERE risk IS NOT NULL ORDER BY rank LIMIT 10
"""


def demo(folder: Path, visits: int, seed: int, as_of: str | None) -> None:
    """Make a synthetic workspace, train on it, score one night and print its highest risks.

    A demo that is in `folder` already is replaced. Any other content raises EdriskError.
    """
    workspace, zone = Workspace(folder), machine_zone()
    moment = clock.resolve_as_of(as_of, Settings(timezone=zone, sources={"main": Site(location="warehouse")}))
    log.info("Making a synthetic warehouse of %s visits", f"{visits:,}")
    tables = warehouse.generate(visits, seed, until=moment.astimezone(ZoneInfo(zone)).replace(tzinfo=None))
    _clear_previous_demo(workspace)
    create(workspace, "warehouse", zone, extra="is_synthetic = true  # every output says so\n")
    workspace.config.write_text(
        f'{workspace.config.read_text(encoding="utf-8")}\n[watch]\nevery = "5m"\n', encoding="utf-8"
    )
    warehouse.write(tables, workspace.root / "warehouse")
    del tables

    train(folder, moment.isoformat())
    night(folder, moment.isoformat())
    print(f"\nReports: {workspace.reports / 'index.html'}")
    print(f'Query:   edrisk sql -w {shlex.quote(str(folder))} "SELECT * FROM risk_scores"')
    print_table(query(workspace, _TOP_RISKS), "Highest risks of the last night (synthetic patients)")
    _print_what_watching_catches(workspace)
    print(f"To watch, for the few hours until these data go stale: edrisk watch -w {shlex.quote(str(folder))}")


def _print_what_watching_catches(workspace: Workspace) -> None:
    """From the replay of the test period. A demo too small for a test period has none."""
    replayed = read_evidence(workspace, versions(workspace)[-1]).get("nights")
    if not (replayed and replayed["n_events"]):
        return
    watching = next(alert for alert in replayed["alerts"] if alert["name"] == "either")
    rows = [
        {
            "scored": name,
            "alerts a day": f"{alerts['n_alerts'] / replayed['n_nights']:.1f}",
            "events caught": share_or_bound(alerts["n_caught"], replayed["n_events"], 0),
            "median hours of warning": f"{alerts['lead_hours'][0]:.1f}"
            if alerts["n_caught"] >= FEWEST_SHOWN
            else MISSING,
        }
        for name, alerts in (("once a night", replayed["nightly"]), ("every hour", watching))
    ]
    print_table(pl.DataFrame(rows), "What watching would have caught in the held-out period (synthetic patients)")


def _clear_previous_demo(workspace: Workspace) -> None:
    """A second demo replaces what the first one made. Any other folder with content is refused."""
    if not workspace.root.exists() or not any(workspace.root.iterdir()):
        return
    settings = workspace.settings() if workspace.config.exists() else None
    if not (settings and settings.is_synthetic and [s.location for s in settings.sources.values()] == ["warehouse"]):
        raise EdriskError(f"{workspace.root} is not empty and holds no earlier demo. Name a new folder.")
    log.info("Replacing the earlier demo in %s", workspace.root)
    made = (workspace.models, workspace.runs, workspace.staging, workspace.risk_scores, workspace.reports)
    kept_up = (workspace.tick_scores, workspace.ticks, workspace.alerts, workspace.events, workspace.monitoring)
    for path in (*made, *kept_up, workspace.catalog):
        remove(path)
