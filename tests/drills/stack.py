"""docker-compose.yml's services as processes on loopback, with that file's commands, settings and health checks."""

import json
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.airflow_home import Airflow, environment
from tests.servers import execute

REPOSITORY = Path(__file__).parents[2]
LOOPBACK = "127.0.0.1"


def compose_services(secrets):
    """As `docker-compose config` understands them, with new secrets."""
    subprocess.run([sys.executable, REPOSITORY / "docker" / "generate_secrets.py", secrets], check=True)
    command = [required("docker-compose"), "--env-file", secrets, "config", "--format", "json"]
    return json.loads(subprocess.run(command, cwd=REPOSITORY, check=True, stdout=subprocess.PIPE).stdout)["services"]


def required(program):
    return shutil.which(program) or pytest.fail(f"This drill needs {program} on the PATH.")


def free_port():
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return str(probe.getsockname()[1])


def until(condition, what, seconds=600):
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(1)
    return answer


class Stack:
    """One PostgreSQL server stands in for both database containers. `settings` are added to every service's."""

    def __init__(self, folder, postgres, **settings):
        required("redis-server")
        self.folder, self.processes, self.api_port = folder, {}, free_port()
        redis_port, database = free_port(), postgres.rpartition("@")[2]
        text = json.dumps(compose_services(folder / ".env"))
        for inside, here in {
            "$$": "$",
            "@postgres:5432": f"@{database}",
            "@warehouse:5432": f"@{database}",
            "@redis:6379": f"@{LOOPBACK}:{redis_port}",
            "//api-server:8080": f"//{LOOPBACK}:{self.api_port}",
            "/opt/edrisk": str(REPOSITORY),
            "/srv": str(folder),
        }.items():
            text = text.replace(inside, here)
        self.services = json.loads(text)
        self._settings = settings | {
            "BIND": LOOPBACK,
            "PORT": redis_port,
            "AIRFLOW__API__HOST": LOOPBACK,
            "AIRFLOW__API__PORT": self.api_port,
        }
        self.airflow = Airflow(self.environment("scheduler"))
        for service in ("postgres", "warehouse"):
            env = self.services[service]["environment"]
            execute(
                f"{postgres}/postgres",
                f"CREATE ROLE {env['POSTGRES_USER']} LOGIN SUPERUSER PASSWORD '{env['POSTGRES_PASSWORD']}'",
                f"CREATE DATABASE {env['POSTGRES_DB']} OWNER {env['POSTGRES_USER']}",
            )

    def environment(self, service):
        return environment(self.folder / "airflow", **self.services[service]["environment"] | self._settings)

    def start(self, *services):
        for service in services:
            with (self.folder / f"{service}.log").open("a") as log:
                self.processes[service] = psutil.Popen(
                    self.services[service]["command"],
                    env=self.environment(service),
                    cwd=self.folder,
                    stdout=log,
                    stderr=log,
                )

    def run(self, service):
        self.start(service)
        assert self.processes.pop(service).wait() == 0, (self.folder / f"{service}.log").read_text()[-4000:]

    def is_healthy(self, service):
        assert self.processes[service].poll() is None, (self.folder / f"{service}.log").read_text()[-4000:]
        _, check = self.services[service]["healthcheck"]["test"]
        return subprocess.run(check, shell=True, env=self.environment(service), capture_output=True).returncode == 0

    def await_health(self, *services):
        for service in services:
            until(lambda service=service: self.is_healthy(service), f"{service} to be healthy")

    def family(self, service):
        return [self.processes[service], *self.processes[service].children(recursive=True)]

    def kill(self, service):
        """As when its machine loses power."""
        family = []
        with suppress(psutil.NoSuchProcess):
            # Frozen first, so that it starts no more children.
            self.processes[service].suspend()
            family = self.family(service)
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.processes.pop(service).wait()

    def listening_on(self):
        addresses = set()
        for process in (process for service in self.processes for process in self.family(service)):
            with suppress(psutil.NoSuchProcess):
                addresses |= {c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN}
        return addresses

    def close(self):
        for service in reversed(list(self.processes)):
            self.kill(service)
