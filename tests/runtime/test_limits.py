import json
import platform
import subprocess
import sys

import psutil
import pytest

from edrisk.core.errors import EdriskError
from edrisk.runtime import limits
from edrisk.settings import machine_memory
from edrisk.settings.base import read_toml
from edrisk.settings.config import Settings
from edrisk.settings.resources import GB, Resources

ASK = """
import json, sys
from edrisk.cli import EdriskError, app
try:
    app(["models", "-w", sys.argv[1]])
except (SystemExit, EdriskError):
    pass
import joblib, lightgbm, polars, pyarrow, threadpoolctl, xgboost
from edrisk.runtime import engine
pools = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
db = engine.connect()
threads, memory = db.sql("SELECT current_setting('threads'), current_setting('memory_limit')").fetchall()[0]
pools |= {threads, polars.thread_pool_size(), pyarrow.cpu_count(), joblib.cpu_count()}
print(json.dumps([sorted(pools), memory]))
"""


def configure(folder, resources):
    (folder / "edrisk.toml").write_text(f'sources.main.location = "warehouse"\n[resources]\n{resources}\n')
    return folder / "edrisk.toml"


def test_every_library_of_a_command_keeps_to_the_limits(tmp_path):
    configure(tmp_path, 'memory = "2GB"\nthreads = 1')
    said = subprocess.run([sys.executable, "-c", ASK, tmp_path], capture_output=True, text=True, check=True).stdout
    assert json.loads(said.splitlines()[-1]) == [[1], "762.9 MiB"]


@pytest.mark.parametrize("memory", ['"1GB"', '"512MB"', "8", '"lots"'])
def test_an_amount_that_cannot_be_kept_to_is_refused(memory, tmp_path):
    with pytest.raises(EdriskError, match=r"resources\.memory.*2 or more whole gigabytes"):
        read_toml(configure(tmp_path, f"memory = {memory}"), Settings)


GIB = 2**30


@pytest.mark.parametrize(
    ("machine", "membership", "limits", "expected"),
    [
        (256 * GIB, None, {}, 8),
        (int(15.5 * GIB), None, {}, 8),
        (8 * GIB, "0::/", {"memory.max": "max"}, 4),
        (64 * GIB, "0::/", {"memory.max": 6 * GIB}, 3),
        (64 * GIB, "0::/", {"memory.max": GIB}, 2),
        (64 * GIB, "0::/pod/worker", {"pod/memory.max": 8 * GIB, "pod/worker/memory.max": "max"}, 4),
        (64 * GIB, "0::/pod/worker", {"other/memory.max": 4 * GIB}, 8),
        # Docker with version 1 names the host's path, and mounts that group as the top.
        (64 * GIB, "5:cpu:/\n4:memory:/docker/1f\n0::/", {"memory/memory.limit_in_bytes": 10 * GIB}, 5),
        (12 * GIB, "4:memory:/", {"memory/memory.limit_in_bytes": 2**63 - 4096}, 6),
    ],
)
def test_the_default_memory_follows_the_machine_or_container(
    machine, membership, limits, expected, tmp_path, monkeypatch
):
    for name, text in (limits | ({"cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(machine_memory, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(machine_memory, "_GROUPS", tmp_path)
    monkeypatch.setattr("os.sysconf", {"SC_PHYS_PAGES": machine // 4096, "SC_PAGE_SIZE": 4096}.get)
    assert Resources().memory == expected * GB
    assert Resources(memory="20GB").memory == 20 * GB


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Other C libraries return memory by themselves.")
def test_memory_that_is_freed_between_kept_blocks_goes_back_to_the_system():
    kept = [bytearray(80_000) for _ in range(2_500)][::100]
    before = psutil.Process().memory_info().rss
    limits.release_memory()
    assert before - psutil.Process().memory_info().rss > 0.5 * 80_000 * (2_500 - len(kept))
