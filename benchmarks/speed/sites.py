"""The synthetic sites that nights are timed on, and longer histories of them."""

import shutil
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

from benchmarks.speed.harness import EDRISK, Bench, process
from edrisk.commands.init import create
from edrisk.core.storage import remove
from edrisk.synthetic import warehouse
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions.card import versions

LAST_NIGHT = datetime(2026, 3, 1, 2, tzinfo=UTC)
DAY = timedelta(days=1)
# Longer than any stay, so that the visits which a copy leaves open are not in tonight's window.
_GAP = 60 * DAY


def trained_site(bench: Bench, visits: int, days: int, nights: int) -> Workspace:
    """Its model was trained before its last `nights`, now or by an earlier run that kept it."""
    name = f"{visits}-visits-{days}-days-{nights}-nights"
    root = (bench.kept or bench.scratch) / name
    if not versions(workspace := Workspace(root)):
        remove(root)
        create(workspace, "warehouse", "UTC", extra="is_synthetic = true\n")
        tables = warehouse.generate(visits, until=LAST_NIGHT.replace(tzinfo=None), days=days)
        warehouse.write(tables, root / "warehouse")
        process(EDRISK, "train", "-w", root, "--as-of", (LAST_NIGHT - nights * DAY).isoformat())
    return Workspace(shutil.copytree(root, bench.scratch / name, dirs_exist_ok=True)) if bench.kept else workspace


def copy_of(site: Workspace, name: str, location: Path | str | None = None) -> Workspace:
    """It reads the site's own warehouse, or another."""
    root = shutil.copytree(site.root, site.root.with_name(name), ignore=shutil.ignore_patterns("warehouse"))
    copy = Workspace(root)
    settings = copy.config.read_text(encoding="utf-8")
    copy.config.write_text(
        settings.replace('"warehouse"', f"'{location or site.root / 'warehouse'}'"), encoding="utf-8"
    )
    return copy


def last_days(site: Workspace, days: int) -> dict[str, pl.LazyFrame]:
    """The source's rows that have a time in its last days."""
    is_recent = pl.any_horizontal(pl.col(pl.Datetime) > LAST_NIGHT.replace(tzinfo=None) - days * DAY)
    return {path.stem: pl.scan_parquet(path).filter(is_recent) for path in site.root.glob("warehouse/*.parquet")}


def write_history(tables: Mapping[str, pl.LazyFrame], folder: Path, times: int, days: int, is_hashed: bool) -> Path:
    """The tables' `days`, after earlier copies of them with other patients. Ids rise with time unless hashed."""
    ids = pl.col("^.*_id$")
    folder.mkdir()
    for name, rows in tables.items():
        history = pl.concat(
            rows.with_columns(pl.col(pl.Datetime) - back * (days * DAY + _GAP), (f"{9 - back}-" + ids).name.keep())
            for back in reversed(range(times))
        )
        history = history.with_columns(ids.hash().cast(pl.String)) if is_hashed else history
        history.sink_parquet(folder / f"{name}.parquet")
    return folder
