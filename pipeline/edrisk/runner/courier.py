"""The process that serves one destination for as long as `edrisk watch` runs.

Each line on stdin asks for a delivery, and may name a site that is being watched. GOODBYE asks for the last one. If
stdin ends without it, the watcher was killed.
"""

import gc
import logging
import os
import sys
from pathlib import Path
from threading import Event, Thread

from edrisk.core import redaction
from edrisk.core.errors import EdriskError
from edrisk.runtime import limits, process

log = logging.getLogger("edrisk")
GOODBYE = "."
# A webhook is also served between ticks, since their absence is news too.
_LOOK_AGAIN_SECONDS = 15


def _listen(root: Path, is_due: Event, is_last: Event) -> None:
    from edrisk.delivery import outbox
    from edrisk.runner.execute import only_warning
    from edrisk.workspace.folder import Workspace

    watched: set[str] = set()
    for line in map(str.strip, sys.stdin):
        if line == GOODBYE:
            break
        watched.add(line)
        is_due.set()
    else:
        for site in filter(None, watched):
            with only_warning("The webhooks could not be told that the watcher was killed."):
                outbox.note_killed_watcher(Workspace(root), site)
    is_last.set()
    is_due.set()


def serve(root: Path, name: str, is_webhook: bool) -> None:
    """Deliver whenever asked. What is wrong is logged when it is new."""
    from edrisk.runner.deliver import deliver_and_report, faults
    from edrisk.workspace.folder import Workspace, keep_files_private

    keep_files_private()
    gc.freeze()
    is_due, is_last, has_ended, said = Event(), Event(), False, list[str]()
    Thread(target=_listen, args=(root, is_due, is_last), daemon=True).start()
    while not has_ended:
        is_due.wait(_LOOK_AGAIN_SECONDS if is_webhook else None)
        is_due.clear()
        has_ended, behind, failures = is_last.is_set(), [], list[EdriskError]()
        with redaction.collected(failures, "Nothing was delivered. "):
            limits.apply(root)
            behind = faults(deliver_and_report(Workspace(root), [name]))
        earlier, said = said, [*behind, *map(str, failures)]
        for fault in (each for each in said if each not in earlier):
            log.warning("%s", fault)
        gc.collect()
        limits.release_memory()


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
