"""The folder that holds a hospital's settings, models, runs, risks and reports."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from itertools import islice
from pathlib import Path
from zoneinfo import ZoneInfo

from edrisk.core import resources
from edrisk.core.errors import EdriskError
from edrisk.core.storage import require_plain
from edrisk.settings.base import read_toml
from edrisk.settings.config import Settings
from edrisk.workspace.upgrade.rule_files import for_model, up_to_date
from edrisk.workspace.versions.files import RULES

_STAMP = "%Y%m%dT%H%M%SZ"
_DAY = timedelta(days=1)
_umask = 0o077
# The last part of a tick's run id begins with this.
TICK = "tick"


def stamp(moment: datetime) -> str:
    """A moment as it stands in the names of runs and files: in UTC, to the second, and sorting by time."""
    return moment.astimezone(UTC).strftime(_STAMP)


def is_tick(run_id: str) -> bool:
    """Whether the run is one of `edrisk watch`."""
    return run_id.rpartition("-")[2].startswith(TICK)


def keep_files_private() -> None:
    """Whatever this process creates from now on is closed to all but its owner and group."""
    global _umask
    # A mask can only be read by setting one. Another thread may create a file just then, so it is the last one again.
    _umask = os.umask(_umask) | 0o007
    os.umask(_umask)


@dataclass(frozen=True)
class Workspace:
    """The paths within a workspace. `root` is made absolute, and need not exist yet."""

    root: Path

    def __post_init__(self) -> None:
        object.__setattr__(self, "root", Path(self.root).expanduser().resolve())
        require_plain(self.root)

    @property
    def config(self) -> Path:
        """The settings file."""
        return self.root / "edrisk.toml"

    @property
    def rules(self) -> Path:
        """The folder of editable rule files."""
        return self.root / "rules"

    @property
    def models(self) -> Path:
        """The folder of model versions and the promotion log."""
        return self.root / "models"

    @property
    def runs(self) -> Path:
        """The folder of finished runs' records."""
        return self.root / "runs"

    @property
    def staging(self) -> Path:
        """The scratch folders of runs in progress, which hold patients' rows."""
        return self.root / "staging"

    @property
    def locks(self) -> Path:
        """The folder of lock files."""
        return self.root / "locks"

    @property
    def risk_scores(self) -> Path:
        """The published risk tables, in a folder per date."""
        return self.root / "risk" / "risk_scores"

    @property
    def tick_scores(self) -> Path:
        """The risk tables that `edrisk watch` has published, in a folder per date."""
        return self.root / "risk" / "ticks"

    @property
    def ticks(self) -> Path:
        """Everything else that is kept of the ticks."""
        return self.root / "ticks"

    @property
    def events(self) -> Path:
        """Each site's events, in a file per site."""
        return self.root / "events"

    @property
    def upgrade_in_progress(self) -> Path:
        """Where an upgrade of the risk tables keeps its unfinished work."""
        return self.root / "risk" / "upgrade-in-progress"

    @property
    def alerts(self) -> Path:
        """Each site's episodes, its outbox of notices, and its newest patient columns."""
        return self.root / "alerts"

    @property
    def catalog(self) -> Path:
        """The DuckDB file of the analysts' views."""
        return self.root / "risk.duckdb"

    @property
    def reports(self) -> Path:
        """The folder of HTML pages."""
        return self.root / "reports"

    @property
    def monitoring(self) -> Path:
        """Each site's outcomes and monitoring state."""
        return self.root / "monitoring"

    @property
    def delivery(self) -> Path:
        """How far each destination has got, in a folder of its name."""
        return self.root / "delivery"

    @property
    def check(self) -> Path:
        """The lists that `edrisk check` writes, which hold ids and source text."""
        return self.root / "check"

    def settings(self) -> Settings:
        """Read edrisk.toml afresh. Raises EdriskError if it is missing or faulty."""
        if not self.config.is_file():
            raise EdriskError(
                f"{self.root} has no edrisk.toml. Name a workspace with -w or EDRISK_WORKSPACE, "
                "or create one with `edrisk init`."
            )
        return read_toml(self.config, Settings)

    def copy_rules(self, target: Path) -> None:
        """Gather the rules in force: the workspace's own files, brought up to date, or else the shipped ones."""
        target.mkdir(parents=True, exist_ok=True)
        for shipped in resources.RULES.iterdir():
            own = self.rules / shipped.name
            if not (target / shipped.name).exists():
                (target / shipped.name).write_bytes(up_to_date(own) if own.is_file() else shipped.read_bytes())

    def stored_rules(self, version: str) -> Path:
        """The folder of a version's rules as its training stored them, which may be in an older release's form."""
        return self.models / version / RULES

    def rules_of(self, version: str) -> Path:
        """The folder of rules through which a stored model is fed."""
        return for_model(self.stored_rules(version))

    def record_of(self, run_id: str) -> Path:
        """The folder of a finished run's record. Only the latest ticks still have one."""
        return (self.ticks / "records" if is_tick(run_id) else self.runs) / run_id

    def risk_file(self, site: str, as_of: datetime, timezone: str) -> Path:
        """Where a site's night is to be published, under the as-of's date in `timezone`."""
        score_date: date = as_of.astimezone(ZoneInfo(timezone)).date()
        return self.risk_scores / f"score_date={score_date}" / f"{site}.{stamp(as_of)}.parquet"

    def has_night(self, site: str, as_of: datetime, timezone: str) -> bool:
        """Whether a night is published for the site on this as-of's date. A tick is no night."""
        return any(self.risk_file(site, as_of, timezone).parent.glob(f"{site}.*.parquet"))

    def published_sites(self) -> list[str]:
        """The sites that have a published file, whether or not the settings still name them."""
        files = (path for folder in (self.risk_scores, self.tick_scores) for path in folder.glob("*/[!.]*.parquet"))
        return sorted({path.name.split(".")[0] for path in files})

    def published(self, site: str) -> dict[datetime, Path]:
        """The files of a site's published nights, by as-of."""
        return _by_as_of(self.risk_scores.glob(f"*/{site}.*.parquet"))

    def published_at(self, site: str, as_of: datetime) -> Path | None:
        """The site's file for this as-of, in whichever time zone it was dated."""
        paths = (self.risk_scores / _partition(as_of, days) / f"{site}.{stamp(as_of)}.parquet" for days in (-1, 0, 1))
        return next(filter(Path.exists, paths), None)

    def published_before(self, site: str, as_of: datetime, most: int) -> dict[datetime, Path]:
        """The latest nights' files before this as-of, oldest first."""
        return dict(sorted(islice(newest_files(self.risk_scores, site, as_of - timedelta.resolution), most)))


def newest_files(root: Path, site: str, through: datetime | None = None) -> Iterator[tuple[datetime, Path]]:
    """A site's files in the dated folders under `root`, newest first, each with the as-of in its name.

    Folders are opened as they are needed, so the latest files are found without looking into years of them.
    """
    found: dict[datetime, Path] = {}
    last = _partition(through, 1) if through else "~"
    for name in sorted((name for name in _names_in(root) if name <= last), reverse=True):
        # If the site's time zone was corrected, a file may lie a day before that of an earlier as-of.
        while found and name < _partition(max(found), -1):
            yield (newest := max(found)), found.pop(newest)
        names = (each for each in _names_in(root / name) if each.startswith(f"{site}.") and each.endswith(".parquet"))
        files = _by_as_of(root / name / each for each in names)
        found |= {moment: path for moment, path in files.items() if through is None or moment <= through}
    yield from sorted(found.items(), reverse=True)


def _names_in(folder: Path) -> list[str]:
    with suppress(FileNotFoundError, NotADirectoryError):
        return os.listdir(folder)  # noqa: PTH208 (a Path for each of years of folders is slow)
    return []


def _partition(as_of: datetime, days: int) -> str:
    """A local date is within a day of the date in UTC."""
    return f"score_date={(as_of.astimezone(UTC) + days * _DAY).date()}"


def _by_as_of(paths: Iterable[Path]) -> dict[datetime, Path]:
    return {datetime.fromisoformat(path.name.split(".")[1]): path for path in paths}
