"""Snapshots with only the columns that a test is about, and copies of the trained model under other names."""

import shutil

import numpy as np
import polars as pl

from edrisk.core.storage import write_json
from edrisk.schemas.frames import SnapshotRows, SnapshotTerms, SnapshotValues, polars_schema
from edrisk.snapshots.frames import Snapshots
from edrisk.workspace.versions import checksums
from edrisk.workspace.versions.card import read_card, versions
from edrisk.workspace.versions.files import CARD


def snapshots_of(y, values=None, terms=None, **columns):
    """A patient per row, unless `patient_id` is given."""

    def frame(content, schema):
        schema = polars_schema(schema)
        if content is None:
            return pl.DataFrame(schema=schema)
        return content.cast({name: schema[name] for name in content.columns}).match_to_schema(
            schema, missing_columns="insert"
        )

    numbers = np.arange(len(y))
    rows = {"snapshot": numbers, "site": "main", "landmark": "2h", "visit_id": numbers, "patient_id": numbers}
    rows = pl.DataFrame(rows | {"has_event": np.asarray(y, bool)} | columns)
    return Snapshots(frame(rows, SnapshotRows), frame(values, SnapshotValues), frame(terms, SnapshotTerms))


def copy_model(workspace, version, **changes):
    """Store the first model again as `version`, with changes to its card."""
    first = versions(workspace)[0]
    folder = shutil.copytree(workspace.models / first, workspace.models / version)
    card = read_card(workspace, first).model_copy(update={"version": version} | changes)
    write_json(folder / CARD, card.model_dump(mode="json"))
    checksums.record(folder)
    return card


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), encoding="utf-8")


def forget_heart_rate(rules):
    """Change the vocabulary so that it reads the same rows as another item."""
    edit(rules / "items.toml", '[items."heart rate"]', '[items."beats"]')
    edit(rules / "fuzzy.toml", '"heart rate"', '"beats"')
