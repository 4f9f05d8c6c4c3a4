import json
import subprocess
import sys

import pytest

from edrisk.core.errors import EdriskError
from edrisk.settings.base import read_toml
from edrisk.settings.config import Settings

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
