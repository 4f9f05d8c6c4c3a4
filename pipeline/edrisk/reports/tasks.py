"""What waits for a person, and for whom."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple
from urllib.parse import quote
from zoneinfo import ZoneInfo

from edrisk.core.small_counts import count_in_words
from edrisk.gates import waivers
from edrisk.reports import causes, wording
from edrisk.reports.causes import ENGINEER, QUALITY_TEAM
from edrisk.reports.service import Service
from edrisk.reports.trust import Trust
from edrisk.workspace.deliveries import Status
from edrisk.workspace.folder import Workspace

_N_NAMED = 5


class Task(NamedTuple):
    """`text` is for any reader, and `detail` for the engineer. `link` is the address and words of a page on it."""

    owners: Sequence[str]
    title: str
    text: str
    detail: str = ""
    link: tuple[str, str] | None = None


def of_site(trust: Trust, service: Service, at: str) -> Iterator[Task]:
    """A site's stop, missed run, watcher and monitoring. `at` names the site, where there are several."""
    run, ticks, summary = trust.last_run, trust.watching, trust.monitoring
    if run and trust.stop:
        yield Task(
            causes.owners(trust.stop),
            f"{trust.stop[0].title}{at}",
            f"So the run of {wording.moment(run.as_of, trust.timezone)} gave no risks. The cause must be mended.",
            link=(f"runs/{quote(run.run_id)}.html", "See how many went unscored, and what to do"),
        )
    if trust.deadline and trust.deadline.missed:
        yield Task(
            [ENGINEER],
            f"A run has not come{at}",
            f"It was due on {wording.moment(trust.deadline.missed, trust.timezone)}, and there is no record of it. "
            "Whatever starts the runs has probably stopped. Its patients are scored when a run comes.",
            "Check Airflow or cron, then start `edrisk run`. If runs are due at other times, say so under [schedule].",
        )
    if ticks and ticks.stop:
        since = f"Its last risks are from {wording.moment(ticks.as_of, trust.timezone)}. " if ticks.as_of else ""
        text = f"{since}Until it works, patients who arrive or get worse raise no alert between runs."
        yield Task(causes.owners(ticks.stop), f"{ticks.stop[0].title}{at}", text, ticks.detail)
    link = (f"monitoring/{quote(trust.site)}.html", "Read how the model is doing")
    if summary and service.needs_retraining(trust.site, summary):
        remedy = "Ask the data engineer to rule out a fault in the data and to train a new model, for you to approve."
        text = " ".join([*summary.plain_reasons, remedy])
        yield Task([QUALITY_TEAM], f"The model needs retraining{at}", text, "`edrisk train` makes a new one.", link)
    if summary and summary.failure:
        text = "The last monitoring could not look up what happened to patients, so its figures may be out of date."
        yield Task([ENGINEER], f"Outcomes could not be read{at}", text, summary.failure, link)


def of_models(service: Service) -> Iterator[Task]:
    """A model that waits for approval, and one in service that is provisional or that nobody has reviewed."""
    if version := service.waiting:
        meanwhile = "the present model stays in use" if service.current else "no patient is scored"
        provisional = " It is provisional: there were too few events to test it." * service.is_provisional(version)
        yield Task(
            [QUALITY_TEAM],
            "A new model is waiting for approval",
            f"Until it is approved, {meanwhile}.{provisional} Tell the data engineer what you decide.",
            f"To approve it: `edrisk models promote {version} --by NAME --reason TEXT`",
            (f"models/{quote(version)}.html", "Read the new model's report"),
        )
    elif (card := service.card(service.current)) and not service.approval and card.training.promotion == "manual":
        yield Task(
            [QUALITY_TEAM],
            "No person has approved the model in use",
            "It went into use when it passed the automatic checks. Its report says what it catches, and for whom its "
            "risks are too high or too low. Tell the data engineer what you decide.",
            f"To record an approval: `edrisk models promote {card.version} --by NAME --reason TEXT`",
            (f"models/{quote(card.version)}.html", "Read the model's report"),
        )
    if service.current and service.is_provisional(service.current):
        yield Task(
            [QUALITY_TEAM],
            "The model in use is provisional",
            "This hospital had too few resuscitations and deaths on record to test it, so its accuracy is unknown. "
            "Keep it under review. This page will ask for retraining once there are enough.",
            link=(f"models/{quote(service.current)}.html", "Read the model's report"),
        )


def of_waivers(workspace: Workspace, sites: Mapping[str, str], timezone: str, now: datetime) -> Iterator[Task]:
    """Each standing waiver that has not run out. `sites` has the words that name each site."""
    for path, waiver in waivers.standing(workspace).items():
        site = waiver.sites[0]
        if waiver.until and waiver.until >= now.astimezone(ZoneInfo(timezone)).date() and site in sites:
            titles = wording.listed(f"“{causes.of_check({'check': check}).title}”" for check in waiver.checks)
            yield Task(
                [QUALITY_TEAM],
                f"A safety check is waived until {wording.day(waiver.until)}{sites[site]}",
                f"Runs go on even if they find {titles}. It was waived by {waiver.by}, because “{waiver.reason}”. "
                "Make sure that the ward knows, and that the reason still holds.",
                f"To end it early, delete `{path.relative_to(workspace.root)}`.",
            )


def of_deliveries(statuses: Mapping[str, Status | None], timezone: str) -> Iterator[Task]:
    """Each destination that is behind."""
    for name, status in statuses.items():
        if not (status and status.behind_since):
            continue
        if status.n_messages is None:
            what, effect = "Risks", "Screens that read from it may show old risks."
            effect += f" Days with risks that wait: {status.n_days}." if status.n_days else ""
        else:
            what, effect = "Alerts", "The ward is not being alerted that way, and the quality team must tell it so."
            effect += f" Messages that wait: {count_in_words(status.n_messages)}."
        remedy = "Every run tries again, and so does `edrisk deliver`."
        if status.blocked_by:
            remedy = (
                "This message blocks the queue: no later alert is sent. Mend the receiver, or give the message up "
                f"with `edrisk deliver --to {name} --skip {status.blocked_by}`."
            )
        yield Task(
            [ENGINEER] if status.n_messages is None else [ENGINEER, QUALITY_TEAM],
            f"{what} are not reaching “{name}”",
            f"Sending has failed since {wording.moment(status.behind_since, timezone)}. {effect}",
            f"The destination {name} is behind since then. {status.reason} {remedy}",
        )


def of_records(unreadable: Sequence[str]) -> Iterator[Task]:
    """The runs whose records are damaged."""
    if unreadable:
        names = ", ".join(unreadable[:_N_NAMED]) + ", …" * bool(unreadable[_N_NAMED:])
        yield Task(
            [ENGINEER],
            "Some runs' records cannot be read",
            "These pages may show those days as having had no run.",
            f"They are left out: {names}. Restore them under runs/ from a backup, or upgrade edrisk if a later release "
            "wrote them.",
        )
