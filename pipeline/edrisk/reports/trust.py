"""Whether a site's current risks can be trusted, and if not, why."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

import polars as pl

from edrisk.core import damage
from edrisk.monitoring.summary import Summary, read_summary
from edrisk.reports import causes, ledger, wording
from edrisk.reports.causes import Cause
from edrisk.reports.deadlines import Deadline, next_run
from edrisk.reports.ledger import Line, as_lines
from edrisk.reports.service import Service
from edrisk.reports.watching import Watching, watching
from edrisk.settings.config import Settings
from edrisk.workspace.folder import Workspace
from edrisk.workspace.records import read_record

Tone = Literal["good", "warning", "bad", "plain"]


@dataclass
class Trust:
    """A site's answer on the front page.

    `as_of` is that of its current risks, and `source` the night that gave them, unless a tick did. They are out of date
    if there are `faults`, and need care if there are `caveats`. `stop` is why its last night published nothing.
    """

    site: str
    timezone: str
    last_run: Line | None = None
    source: Line | None = None
    as_of: datetime | None = None
    stop: list[Cause] = field(default_factory=list)
    deadline: Deadline | None = None
    watching: Watching | None = None
    monitoring: Summary | None = None
    faults: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)

    @property
    def tone(self) -> Tone:
        """Its class in the style sheet. A site that has never had risks, nor tried to, is `plain`."""
        return "bad" if self.faults else "plain" if not self.as_of else "warning" if self.caveats else "good"

    @property
    def replaced_by(self) -> datetime | None:
        """When a run of this site should have written the page again."""
        times = (self.deadline and self.deadline.after, self.watching and self.watching.replaced_by)
        return min(filter(None, times), default=None)


def judge(
    workspace: Workspace, settings: Settings, site: str, nights: pl.DataFrame, service: Service, now: datetime
) -> Trust:
    """`nights` are the site's lines of the ledger."""
    trust = Trust(site, settings.timezone_of(site), monitoring=read_summary(workspace, site))
    trust.source = next(iter(as_lines(nights.filter(status="published").tail(1))), None)
    trust.as_of = trust.source.as_of if trust.source else None
    if len(nights):
        trust.last_run = _last_run(nights, trust.as_of)
        trust.stop = [] if trust.last_run.status == "published" else _causes(workspace, trust.last_run)
        # A run that is dated in the future must not excuse the nights until then.
        if past := nights.filter(pl.col("as_of") <= now)["as_of"].unique(maintain_order=True).tail(2).to_list():
            trust.deadline = next_run(settings, site, past, now)
    ticks = trust.watching = watching(workspace, site, settings.watch.every, trust.timezone, now)
    if ticks and ticks.as_of and (not trust.as_of or ticks.as_of > trust.as_of):
        trust.as_of, trust.source = ticks.as_of, None
    trust.faults = _faults(trust)
    trust.caveats = _caveats(workspace, trust, service, now)
    return trust


def _last_run(nights: pl.DataFrame, published: datetime | None) -> Line:
    as_of = pl.col("as_of")
    # A backfill of an older night says nothing about the current risks.
    since = nights.filter(as_of >= published) if published else nights
    # Nor does filling a gap mend the stopped night after it. The view site_status has the same order.
    last_due = as_of.filter(as_of <= pl.col("started_at")).max()
    return as_lines(since.remove(as_of < last_due - timedelta(hours=12)).sort("started_at").tail(1))[0]


def _causes(workspace: Workspace, run: Line) -> list[Cause]:
    with damage.tolerated():
        return causes.of_run(read_record(workspace, run.run_id), ledger.read_checks(workspace, run.run_id))
    return [Cause("The run's record cannot be read")]


def _faults(trust: Trust) -> list[str]:
    ticks, run, faults = trust.watching, trust.last_run, []
    if ticks and ticks.replaced_by:
        return []
    if ticks and ticks.has_begun and not trust.source:
        faults += [f"{cause.title}." for cause in ticks.stop]
        if not (ticks.stop or trust.deadline):
            faults.append(f"{ticks.name} was switched off, and no nightly run has taken over.")
    if run and trust.stop and (not trust.as_of or run.as_of > trust.as_of):
        titles = " ".join(f"{cause.title}." for cause in trust.stop)
        faults.append(f"The run of {wording.moment(run.as_of, trust.timezone)} gave no risks. {titles}")
    if trust.deadline and trust.deadline.missed:
        faults.append(f"The run that was due on {wording.moment(trust.deadline.missed, trust.timezone)} has not come.")
    return faults


def _caveats(workspace: Workspace, trust: Trust, service: Service, now: datetime) -> list[str]:
    ticks, night, caveats, version = trust.watching, trust.source, [], service.scorer(trust.site)
    if night:
        with damage.tolerated():
            version = read_record(workspace, night.run_id).model_version
            checks = ledger.read_checks(workspace, night.run_id) if night.n_warnings or night.n_waived else []
            for check in (each for each in checks if not each["passed"]):
                waived = f" The run went on because {check['waiver']['by']} waived this." if check["waiver"] else ""
                caveats.append(f"{causes.of_check(check).title}.{waived}")
        if night.kind == "backfill":
            caveats.append("They were filled in afterwards, so no alert was sent for them.")
        if trust.stop:
            caveats += [f"A second run for the same time gave no risks. {cause.title}." for cause in trust.stop]
        if ticks and ticks.has_begun:
            caveats += [f"{cause.title}, so they will not be updated before the next run." for cause in ticks.stop]
    elif ticks:
        caveats += [f"{cause.title}." for cause in ticks.warnings]
    if trust.as_of and trust.as_of > now:
        caveats.append("They are dated in the future, so their true age is unknown.")
    if version and service.is_provisional(version):
        caveats.append("The model is provisional: trust the order of patients more than the percentages.")
    if trust.monitoring and service.needs_retraining(trust.site, trust.monitoring):
        caveats += trust.monitoring.plain_reasons
    return list(dict.fromkeys(caveats))
