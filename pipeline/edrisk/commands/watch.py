"""edrisk watch."""

import logging
import os
import re
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from edrisk.core.errors import EdriskError
from edrisk.runner.begin import model_for
from edrisk.runner.watcher import Watcher
from edrisk.runtime import clock
from edrisk.schemas.stage_order import NIGHT
from edrisk.settings.base import parse_duration
from edrisk.settings.config import Settings
from edrisk.settings.operations import LONGEST_INTERVAL
from edrisk.workspace.folder import Workspace
from edrisk.workspace.run import require_sites
from edrisk.workspace.versions.card import read_evidence

log = logging.getLogger("edrisk")


def watch(
    folder: Path, every: str | None = None, sites: Sequence[str] = (), first: str | None = None, last: str | None = None
) -> None:
    """Score again and again until SIGTERM or Ctrl-C, or replay the as-ofs from `first` to `last` inclusive.

    Only a replay raises its ticks' faults, once it is done.
    """
    workspace = Workspace(folder)
    settings = workspace.settings()
    require_sites(settings, sites)
    interval, replay = _parse_interval(every) if every is not None else None, _parse_range(first, last, settings)
    # So that a mistyped range leaves no failed ticks.
    for site in (sites or settings.sources) if replay else ():
        assert replay
        model_for(workspace, settings, site, replay[0])
    for site in sites or settings.sources:
        _warn_of_nightly_bands(workspace, settings, site)
    watcher, received = Watcher(NIGHT, workspace, sites, interval, replay), []

    def end(number: int, _: object) -> None:
        received.append(number)
        watcher.end()

    handlers = {number: signal.signal(number, end) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        have_threads_ended = watcher.watch()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    for name, ticks in watcher.sites.items():
        print(f"{name}: " + (", ".join(f"{count:,} {status}" for status, count in ticks.tally.items()) or "no ticks"))
    code = 128 + signal.SIGINT if signal.SIGINT in received else 0
    if received and not have_threads_ended:
        # Python would wait for the database's driver, or tear it down under its thread.
        sys.stdout.flush()
        os._exit(code)
    if code:
        sys.exit(code)
    if replay and watcher.errors and not received:
        raise max(watcher.errors.values(), key=lambda error: error.exit_code)


def _warn_of_nightly_bands(workspace: Workspace, settings: Settings, site: str) -> None:
    # Without a usable model, each tick says why.
    with suppress(EdriskError, OSError):
        version = model_for(workspace, settings, site, clock.now())
        replayed = read_evidence(workspace, version).get("nights")
        if replayed and replayed["alert_budget"] and "schedule" not in replayed:
            log.warning(
                "The bands of model %s were cut for one run a night, so watching %s will alert on more patients than "
                "the budget allows. Set `every` under [watch] in edrisk.toml, and train again.",
                version,
                site,
            )


def _parse_interval(text: str) -> timedelta:
    try:
        seconds = re.fullmatch(r"(\d{1,6}) ?s", text.strip())
        interval = timedelta(seconds=int(seconds[1])) if seconds else parse_duration(text)
    except ValueError:
        interval = timedelta(0)
    if not timedelta(0) < interval <= LONGEST_INTERVAL:
        raise EdriskError(f"--every {text[:100]!r} is not an interval from 1s to 12h. Write it as 30s, 5m or 1h.")
    return interval


def _parse_range(first: str | None, last: str | None, settings: Settings) -> tuple[datetime, datetime] | None:
    if first is None and last is None:
        return None
    if first is None or last is None:
        raise EdriskError("A replay needs both --from and --to.")
    start, end = (
        clock.parse_time(text, settings, option).replace(microsecond=0)
        for text, option in ((first, "--from"), (last, "--to"))
    )
    if start > end:
        raise EdriskError(f"--from {first} is after --to {last}.")
    if end > clock.resolve_as_of(None, settings):
        raise EdriskError(f"--to {last} has not come yet. Give an earlier time, or leave out --from and --to.")
    return start, end
