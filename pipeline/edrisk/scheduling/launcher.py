"""Runs an action in edrisk's interpreter, and turns its answer into a task's outcome."""

import json
import logging
import os
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from airflow.sdk import Connection
from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowNotFoundException

from edrisk.settings.connections import variable

log = logging.getLogger("airflow.task")


class PassingFault(AirflowException):
    """A failure that may not recur, so Airflow retries its task."""


@dataclass(frozen=True)
class Launcher:
    """Starts a worker process in the interpreter `python` for each action on the workspace."""

    workspace: Path
    python: str

    def __call__(self, action: str, connections: Iterable[str] = (), **arguments: object) -> Any:
        """Run a function of actions.py with these Airflow connections, relay its log, and return its result.

        Raises PassingFault where another try may work, and AirflowFailException where it would not.
        """
        request = {"action": action, "workspace": str(self.workspace), "arguments": arguments}
        # Airflow's own settings hold its keys, and its PYTHONPATH, which -E ignores, its versions of our libraries.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
        with subprocess.Popen(
            [self.python, "-E", "-P", "-m", "edrisk.scheduling.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            env=environment | dict(_urls(connections)),
        ) as process:
            assert process.stdin
            assert process.stdout
            try:
                print(json.dumps(request), file=process.stdin, flush=True)
                answer = _relay(process.stdout)
            except BaseException:
                # Above all, the task's time limit.
                process.kill()
                raise
        if "result" in answer:
            return answer["result"]
        if "error" in answer:
            raise (PassingFault if answer["may_pass"] else AirflowFailException)(answer["error"])
        raise PassingFault(
            f"{self.python} ended with status {process.returncode} and no answer. It was killed, perhaps for lack of "
            "memory, or edrisk and its dependencies are not installed there."
        )


def _urls(connections: Iterable[str]) -> Iterator[tuple[str, str]]:
    for name in connections:
        # The stage that misses it says so, and that is recorded with the run.
        with suppress(AirflowNotFoundException):
            yield variable(name), Connection.get(name).get_uri()


def _relay(lines: Iterable[str]) -> dict[str, Any]:
    answer: dict[str, Any] = {}
    for line in lines:
        # Anything but JSON is from the interpreter's start, before any row was read.
        if not line.startswith('{"'):
            log.log(logging.WARNING, "%s", line.rstrip())
        elif "log" in (message := json.loads(line)):
            log.log(message["level"], "%s", message["log"])
        else:
            answer = message
    return answer
