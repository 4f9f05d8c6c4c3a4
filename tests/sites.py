"""Fixtures for small sites that are written out in a test."""

import json
from datetime import UTC, datetime

import pytest

from edrisk.workspace.folder import Workspace

HEADERS = {
    "emg_visit": "visit_id|patient_id|arrived_at|departed_at|sex|age",
    "lab_master": "test_id|visit_id|collected_at",
    "lab_result": "test_id|item|value|unit|resulted_at",
    "emg_order": "order_id|visit_id|ordered_at|clinical_record",
    "emg_observation": "visit_id|observed_at|item|value|unit",
}


@pytest.fixture(scope="session")
def as_of():
    return datetime(2021, 12, 1, tzinfo=UTC)


@pytest.fixture(scope="session")
def site_of(tmp_path_factory):
    """Makes a workspace of tables written as lines of cells between bars. A table's usual header may be left out."""

    def make(settings="", timezone="UTC", **tables):
        root = tmp_path_factory.mktemp("site")
        (root / "warehouse").mkdir()
        for name, header in HEADERS.items():
            lines = [line.strip() for line in tables.get(name, "").strip().splitlines()]
            lines = lines if lines and lines[0].startswith(header.split("|")[0]) else [header, *lines]
            (root / "warehouse" / f"{name}.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
        config = f'timezone = {json.dumps(timezone)}\n[sources.main]\nlocation = "warehouse"\n{settings}'
        (root / "edrisk.toml").write_text(config, encoding="utf-8")
        return Workspace(root)

    return make
