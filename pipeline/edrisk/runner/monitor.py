"""Monitors one site. `edrisk monitor` and the edrisk_monitor DAG both call this."""

from datetime import datetime

from edrisk.core import redaction
from edrisk.core.errors import EdriskError
from edrisk.core.interrupts import reraise_interrupt
from edrisk.core.storage import remove
from edrisk.monitoring.backdating import Backdating, measure_backdating
from edrisk.monitoring.findings import find
from edrisk.monitoring.nights import one_a_day, published_nights, save_nights
from edrisk.monitoring.outcomes import update_outcomes
from edrisk.monitoring.rereading import Rereader
from edrisk.monitoring.summary import write_summary
from edrisk.reports.model import refresh_model_reports
from edrisk.reports.monitoring_page import write_monitoring_page
from edrisk.runner.refresh import refresh, restore_pages
from edrisk.runtime import clock
from edrisk.workspace import alerts, locks
from edrisk.workspace.folder import Workspace, keep_files_private
from edrisk.workspace.run import require_sites


def monitor_site(workspace: Workspace, site: str, as_of: datetime) -> dict[str, int]:
    """Bring the site's outcomes and monitoring page up to date, then every other page. Return counts only."""
    keep_files_private()
    reader = Rereader(workspace, workspace.settings(), site)
    require_sites(reader.settings, [site])
    if as_of > clock.now():
        raise EdriskError("The as-of is in the future, where no outcome is known yet. Give an earlier --as-of.")
    try:
        with locks.exclusive(workspace, f"monitor.{site}", reader.settings.schedule.overlap_wait):
            # In case the last monitoring was killed.
            remove(reader.scratch)
            return _monitor(reader, as_of)
    except EdriskError:
        raise
    except Exception as error:
        reraise_interrupt(error)
        raise redaction.as_ours(error) from error
    finally:
        # First, since after a night that never ran nothing else tells the front page so.
        refresh(workspace)
        restore_pages(workspace)
        refresh_model_reports(workspace)


def _monitor(reader: Rereader, as_of: datetime) -> dict[str, int]:
    workspace, site = reader.workspace, reader.site
    alerts.update(workspace, site)
    # This reads every month, and so mends a damaged one that no run would open.
    alerts.changed(workspace, site)
    nights = published_nights(workspace, site)
    live = [night for night in nights if night.is_live and night.as_of <= as_of]
    daily = one_a_day(live, reader.settings, site)
    n_read, backdating, failure = 0, None, None
    try:
        n_read = update_outcomes(reader, nights, as_of)
        backdating = measure_backdating(reader, daily, as_of)
    except EdriskError as error:
        # The page is still written, from what is stored, and says so.
        failure = error
    save_nights(workspace, site, nights)
    findings = find(workspace, site, live, as_of) if live else None
    if findings:
        summary = findings.summary.model_copy(update={"failure": str(failure) if failure else None})
        write_monitoring_page(workspace, reader.settings, site, summary, findings, backdating)
        write_summary(workspace, site, summary)
    if failure:
        raise failure
    backdating = backdating or Backdating()
    return {
        "live nights": len(daily),
        "nights read for outcomes": n_read,
        "nights rebuilt": backdating.n_nights,
        "patients who differ": backdating.n_different,
        "reasons to retrain": len(findings.summary.reasons) if findings else 0,
    }
