"""The process that serves one destination for as long as `edrisk watch` runs.

Each line on stdin asks for a delivery, and may name a site that is being watched. GOODBYE asks for the last one. If
stdin ends without it, the watcher was killed. A byte on stdout now and then tells the watcher that this process works.
"""

import gc
import logging
import os
import sys
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread
from typing import TYPE_CHECKING

from edrisk.core import redaction
from edrisk.core.errors import EdriskError
from edrisk.runtime import limits, process

if TYPE_CHECKING:
    from edrisk.workspace.folder import Workspace

log = logging.getLogger("edrisk")
GOODBYE = "."
# Between ticks, a destination that is behind is tried again. So is any webhook, since their absence is news too.
_LOOK_AGAIN_SECONDS = 15


def _listen(workspace: "Workspace", is_due: Event, is_last: Event, is_orphaned: Event) -> None:
    from edrisk.delivery import outbox
    from edrisk.runner.execute import only_warning

    watched: set[str] = set()
    for line in map(str.strip, sys.stdin):
        if line == GOODBYE:
            break
        watched.add(line)
        is_due.set()
    else:
        is_orphaned.set()
        for site in filter(None, watched):
            with only_warning("The webhooks could not be told that the watcher was killed."):
                outbox.note_killed_watcher(workspace, site)
    is_last.set()
    is_due.set()


def serve(root: Path, name: str, is_webhook: bool) -> None:
    """Deliver whenever asked. What is wrong is logged when it is new."""
    with suppress(EdriskError):
        limits.apply(root)
    from edrisk.delivery.dispatch import note_behind
    from edrisk.runner.deliver import TIME_LIMIT, deliver_and_report
    from edrisk.runner.execute import refresh_reports
    from edrisk.runner.last_settings import WithLastSettings
    from edrisk.workspace.folder import keep_files_private

    keep_files_private()
    gc.freeze()
    workspace, has_ended, said = WithLastSettings(root), False, None
    is_due, is_last, is_orphaned = Event(), Event(), Event()
    Thread(target=_listen, args=(workspace, is_due, is_last, is_orphaned), daemon=True).start()
    while not has_ended:
        with suppress(OSError):
            os.write(sys.stdout.fileno(), b".")
        if not (is_due.wait(_LOOK_AGAIN_SECONDS) or is_webhook or said):
            continue
        is_due.clear()
        has_ended, reason, failures = is_last.is_set(), None, list[EdriskError]()
        with redaction.collected(failures):
            reason = deliver_and_report(workspace, [name], TIME_LIMIT)[name].reason
        if reason := str(failures[0]) if failures else reason:
            note_behind(workspace, name, reason)
            if reason != said:
                log.warning("[deliver.%s] is behind. %s", name, reason)
        said = reason
        gc.collect()
        limits.release_memory()
    if is_orphaned.is_set():
        refresh_reports(workspace)


def main() -> None:
    """The arguments are the workspace, the destination's name, and `webhook` or `database`."""
    process.tune_process()
    logging.basicConfig(format="Warning: %(message)s")
    root, name, kind = sys.argv[1:]
    if kind == "database":
        # The pager and the next site's tick go first.
        os.nice(5)
    serve(Path(root), name, kind == "webhook")


if __name__ == "__main__":
    main()
