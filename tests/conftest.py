import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from edrisk.runtime.process import calm_idle_threads
from edrisk.workspace.folder import Workspace
from tests.demo_site import TRAINED_AT, create_workspace, synthetic_tables

calm_idle_threads()
# Each worker has one core, and boosters whose threads wait for each other on it take ten times as long.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"
pytest_plugins = ["tests.preset_sites", "tests.servers", "tests.sites"]


@pytest.fixture(scope="session")
def cli():
    """Runs the installed command as a user would, and checks its exit code."""

    def run(*arguments, code=0, **environment):
        result = subprocess.run(
            [Path(sys.executable).with_name("edrisk"), *map(str, arguments)],
            capture_output=True,
            text=True,
            env=os.environ | environment,
        )
        assert result.returncode == code, result.stdout + result.stderr
        assert "Traceback" not in result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def trained(tmp_path_factory, cli):
    """A workspace with one promoted model and no night yet. It is trained once for all workers: never write to it.

    EDRISK_TEST_MODEL names a folder in which to keep it between test runs.
    """
    base = tmp_path_factory.getbasetemp()
    root = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "trained"
    root = Path(os.environ.get("EDRISK_TEST_MODEL", root))
    with FileLock(root.with_suffix(".lock")):
        if not (root / "models" / "promotions.jsonl").exists():
            shutil.rmtree(root, ignore_errors=True)
            create_workspace(root, synthetic_tables())
            cli("train", "-w", root, "--as-of", TRAINED_AT.isoformat())
    return Workspace(root)


@pytest.fixture
def workspace(trained, tmp_path):
    """A private copy of `trained`. Its nights run from TRAINED_AT to LAST_NIGHT."""
    return Workspace(shutil.copytree(trained.root, tmp_path / "workspace"))
