"""Runs an action in edrisk's interpreter, and turns its answer into a task's outcome."""

import hashlib
import json
import logging
import os
import socket
import stat
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import gettempdir
from typing import Any, Literal, NamedTuple

from airflow.sdk import Connection
from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowNotFoundException

from edrisk.settings.connections import variable

log = logging.getLogger("airflow.task")
# For a server to import the libraries, and for a killed worker to be gone.
_LONGEST_WAIT_SECONDS = 120


class PassingFault(AirflowException):
    """A failure that may not recur, so Airflow retries its task."""


class Position(NamedTuple):
    """Where a task stands in its DAG run. The tasks of one run share a fork server on each machine."""

    dag_run: str
    kind: Literal["train", "night"]
    has_upstream: bool
    has_downstream: bool


@dataclass(frozen=True)
class Launcher:
    """Gets a worker process in the interpreter `python` for each action on the workspace."""

    workspace: Path
    python: str

    def __call__(self, action: str, position: Position, connections: Iterable[str] = (), **arguments: object) -> Any:
        """Run a function of actions.py with these Airflow connections, relay its log, and return its result.

        Raises PassingFault where another try may work, and AirflowFailException where it would not.
        """
        request = {"action": action, "arguments": arguments, "environment": _environment() | dict(_urls(connections))}
        with self._connected(position) as channel, channel.makefile(errors="replace") as lines:
            try:
                # An interpreter that could not start has hung up, and has said why.
                with suppress(ConnectionError):
                    channel.sendall(json.dumps(request).encode() + b"\n")
                answer = _relay(lines)
            except BaseException:
                # Above all, the task's time limit.
                _end_worker(channel)
                raise
        if "result" in answer:
            return answer["result"]
        if "error" in answer:
            raise (PassingFault if answer["may_pass"] else AirflowFailException)(answer["error"])
        if "status" in answer:
            raise PassingFault(
                f"The task's process ended with status {answer['status']} and no answer. It was killed, perhaps for "
                "lack of memory."
            )
        raise PassingFault(f"{self.python} gave no answer. It was killed, or edrisk is not installed there.")

    @contextmanager
    def _connected(self, position: Position) -> Iterator[socket.socket]:
        """A channel to the run's fork server on this machine, or else to a new program, which may leave one."""
        address = _address(f"{self.python} {self.workspace} {position.kind} {position.dag_run}")
        if address and (channel := _to_server(address)):
            if position.has_upstream and not position.has_downstream:
                address.unlink(missing_ok=True)
            with channel:
                yield channel
            return
        # Airflow's PYTHONPATH, which -E ignores, holds its versions of our libraries.
        command = [self.python, "-E", "-P", "-m", "edrisk.scheduling.fork_server", str(self.workspace)]
        command += [str(address), position.kind] if address and position.has_downstream else []
        channel, far_end = socket.socketpair()
        with far_end:
            streams: Any = dict.fromkeys(("stdin", "stdout", "stderr"), far_end.fileno())
            # Airflow signals a task's whole process group, which must not take other tasks' server with it.
            program = subprocess.Popen(command, env=_environment(), process_group=0, **streams)
        with program, channel:
            yield channel


def _environment() -> dict[str, str]:
    """Airflow's own settings hold its keys."""
    return {name: value for name, value in os.environ.items() if not name.lstrip("_").startswith("AIRFLOW")}


def _address(run: str) -> Path | None:
    """None where a server would not help, or where others could reach it."""
    # Elsewhere, forking a process with these libraries is not safe. A pod runs a single task.
    if sys.platform != "linux" or os.environ.get("AIRFLOW_IS_K8S_EXECUTOR_POD"):
        return None
    folder = Path(gettempdir(), f"edrisk-tasks-{os.getuid()}")
    with suppress(OSError):
        folder.mkdir(0o700, exist_ok=True)
        found = folder.lstat()
        if found.st_uid == os.getuid() and stat.S_ISDIR(found.st_mode) and not found.st_mode & 0o077:
            return folder / hashlib.sha256(run.encode()).hexdigest()[:24]
    return None


def _to_server(address: Path) -> socket.socket | None:
    """A server that is just ending takes the call and never greets. Nothing was asked of it then."""
    with ExitStack() as unless_greeted:
        channel = unless_greeted.enter_context(socket.socket(socket.AF_UNIX))
        channel.settimeout(_LONGEST_WAIT_SECONDS)
        try:
            channel.connect(str(address))
            if channel.recv(1, socket.MSG_PEEK):
                channel.settimeout(None)
                unless_greeted.pop_all()
                return channel
        except (ConnectionRefusedError, TimeoutError):
            # It was killed, or is frozen.
            address.unlink(missing_ok=True)
        except OSError:
            pass
    return None


def _end_worker(channel: socket.socket) -> None:
    """Hang up, and wait until the worker is gone."""
    with suppress(OSError):
        channel.shutdown(socket.SHUT_WR)
        channel.settimeout(_LONGEST_WAIT_SECONDS)
        while channel.recv(65536):
            pass


def _urls(connections: Iterable[str]) -> Iterator[tuple[str, str]]:
    for name in connections:
        # The stage that misses it says so, and that is recorded with the run.
        with suppress(AirflowNotFoundException):
            yield variable(name), Connection.get(name).get_uri()


def _relay(lines: Iterable[str]) -> dict[str, Any]:
    answer: dict[str, Any] = {}
    with suppress(ConnectionResetError):
        for line in lines:
            # Anything but JSON is from the interpreter's start, before any row was read.
            if not line.startswith('{"'):
                log.log(logging.WARNING, "%s", line.rstrip())
            elif "log" in (message := json.loads(line)):
                log.log(message["level"], "%s", message["log"])
            else:
                answer |= message
    return answer
