"""Gives each task a worker process of its own, and spares a DAG run's later tasks the import of the libraries.

A task starts this program with a socket as its standard streams, and is served at once. If it names an address, a
server stays behind there. That imports the libraries, and forks a worker for each later task of the run on this
machine. It reads no patient's row itself, so all that a task has used is given back when its worker ends.
"""

import gc
import json
import multiprocessing
import os
import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import wait
from pathlib import Path
from socket import socket
from socketserver import BaseRequestHandler, ForkingMixIn, UnixStreamServer
from typing import Any

from edrisk.runtime import limits, process
from edrisk.scheduling import worker
from edrisk.schemas.stage_order import INDEPENDENT, NIGHT, TRAIN, Stage

# In seconds. A scheduler takes a few between two tasks.
LONGEST_IDLE, _LOOK_AGAIN = 30, 0.2
_POOL_THREAD = re.compile(r"polars-\d|tokio")


def supervise(task: socket, workspace: Path) -> None:
    """Run the task's request in a worker, and tell the task how that ended.

    The worker is killed as soon as the task hangs up or dies, so that a retry never finds it still writing.
    """
    worker.send(task, is_ready=True)
    with task.makefile("rb") as lines:
        request = json.loads(lines.readline())
    child = multiprocessing.get_context("fork").Process(target=worker.work, args=(task, workspace, request))
    child.start()
    wait([task, child.sentinel])
    child.kill()
    child.join()
    worker.send(task, status=child.exitcode)


class _Server(ForkingMixIn, UnixStreamServer):
    timeout = _LOOK_AGAIN
    # Airflow limits how many tasks run at once.
    max_children = request_queue_size = 1024

    def __init__(self, address: Path, workspace: Path) -> None:
        super().__init__(str(address), BaseRequestHandler)
        self._address, self._bound, self._workspace = address, address.stat(), workspace

    def finish_request(self, request: Any, client_address: Any) -> None:
        # Should the server end, no task must be left waiting at a socket that this child keeps open.
        self.socket.close()
        supervise(request, self._workspace)

    def serve(self, kind: str) -> None:
        """Go on until the run's last task removes the address, or no task has come for a while."""
        try:
            # The first stages need few of the libraries, and run while the rest are imported.
            _preload(self._workspace, INDEPENDENT)
            with self._stand_in():
                _preload(self._workspace, TRAIN if kind == "train" else NIGHT)
            last_busy = time.monotonic()
            while self._has_address() and time.monotonic() - last_busy < LONGEST_IDLE:
                self.handle_request()
                if self.active_children:
                    last_busy = time.monotonic()
                self.collect_children()
        finally:
            if self._has_address():
                self._address.unlink()

    @contextmanager
    def _stand_in(self) -> Iterator[None]:
        """During the block, a copy of this process serves the tasks."""
        relieved, on_duty = os.pipe()
        if os.fork() == 0:
            try:
                os.close(on_duty)
                while relieved not in wait([self.socket, relieved]):
                    self.handle_request()
            finally:
                os._exit(0)
        yield
        os.close(on_duty)
        os.wait()

    def _has_address(self) -> bool:
        with suppress(OSError):
            return os.path.samestat(self._address.stat(), self._bound)
        return False


def _preload(workspace: Path, stages: Sequence[Stage]) -> None:
    """Only import. Computing anything would start the libraries' thread pools, which a fork does not take along."""
    limits.apply(workspace)
    import pandera.backends.polars.builtin_checks  # noqa: F401 (pandera would wait for its first frame)

    from edrisk.runner import refresh  # noqa: F401
    from edrisk.scheduling import actions  # noqa: F401

    for stage in stages:
        stage.load()
    if any(_POOL_THREAD.match(name.read_text()) for name in Path("/proc/self/task").glob("*/comm")):
        raise RuntimeError("An import has put Polars to work, so every worker would wait for ever.")
    # A worker's collector would otherwise touch, and so copy, the pages that all workers share.
    gc.freeze()


def _leave_server(task: socket, workspace: Path, address: Path, kind: str) -> None:
    """If it fails, later tasks start programs of their own, whose workers report the cause."""
    with suppress(OSError), _Server(address, workspace) as server:
        if os.fork() == 0:
            try:
                task.close()
                server.serve(kind)
            finally:
                os._exit(0)


def main() -> None:
    """The arguments are the workspace and, for a server, its address and the kind of run: `train` or `night`."""
    process.tune_process()
    task, workspace = socket(fileno=os.dup(0)), Path(sys.argv[1])
    # The libraries' warnings and panics may quote rows.
    for descriptor in (0, 1, 2):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    if sys.argv[2:]:
        _leave_server(task, workspace, Path(sys.argv[2]), sys.argv[3])
    supervise(task, workspace)


if __name__ == "__main__":
    main()
