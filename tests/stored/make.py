"""Stores a tiny workspace of this release, which every later release must open: python -m tests.stored.make

Run it once for each release. Never make an archive again once its release is out.
"""

import json
import re
import tarfile
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from edrisk.commands.monitor import monitor
from edrisk.commands.train import train
from edrisk.core.storage import remove
from edrisk.settings.model_names import MODELS
from edrisk.synthetic import warehouse
from tests.demo_site import LAST_NIGHT, TRAINED_AT, create_workspace, run_night

ARCHIVE = Path(__file__).with_name(f"workspace-{version('edrisk')}.tar.xz")
# Each item costs an imputer's forest.
ITEMS = ["Lactate", "Heart rate", "Systolic blood pressure", "Glasgow coma scale"]


def tiny_tables(visits=1_600):
    tables = warehouse.generate(visits, seed=0, until=LAST_NIGHT.replace(tzinfo=None), days=160)
    for name in ("lab_result", "emg_observation"):
        tables[name] = tables[name].filter(pl.col("item").is_in(ITEMS))
    tables["lab_master"] = tables["lab_master"].join(tables["lab_result"], on="test_id", how="semi")
    return tables


def _anonymous(entry):
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry


def make(root, archive):
    workspace = create_workspace(root, tiny_tables())
    # Fewer snapshots grow smaller trees.
    training = f'landmarks = ["2h"]\nmodels = {json.dumps(list(MODELS))}'
    workspace.config.write_text(re.sub(r"landmarks = .*", training, workspace.config.read_text()))
    train(root, TRAINED_AT.isoformat())
    run_night(workspace)
    monitor(root, LAST_NIGHT.isoformat())
    # These are made again from the rest, and the catalog names this machine's folders.
    for path in (workspace.catalog, workspace.reports, workspace.locks):
        remove(path)
    with tarfile.open(archive, "w:xz", preset=9) as stored:
        stored.add(root, ".", filter=_anonymous)
    print(f"{archive}: {archive.stat().st_size:,} bytes")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        make(Path(folder) / "workspace", ARCHIVE)
