"""The folder that holds a hospital's settings, models, runs, risks and reports."""

import os
import shutil
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from edrisk import resources
from edrisk.errors import EdriskError
from edrisk.settings.base import read_toml
from edrisk.settings.config import Settings
from edrisk.storage import require_plain

_STAMP = "%Y%m%dT%H%M%SZ"


def stamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime(_STAMP)


def keep_files_private() -> None:
    """Whatever this process creates from now on is closed to all but its owner and group."""
    os.umask(os.umask(0o077) | 0o007)


@dataclass(frozen=True)
class Workspace:
    root: Path

    def __post_init__(self) -> None:
        object.__setattr__(self, "root", Path(self.root).expanduser().resolve())
        require_plain(self.root)

    @property
    def config(self) -> Path:
        return self.root / "edrisk.toml"

    @property
    def rules(self) -> Path:
        return self.root / "rules"

    @property
    def models(self) -> Path:
        return self.root / "models"

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    @property
    def staging(self) -> Path:
        return self.root / "staging"

    @property
    def locks(self) -> Path:
        return self.root / "locks"

    @property
    def risk_scores(self) -> Path:
        return self.root / "risk" / "risk_scores"

    @property
    def catalog(self) -> Path:
        return self.root / "risk.duckdb"

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def monitoring(self) -> Path:
        return self.root / "monitoring"

    @property
    def check(self) -> Path:
        return self.root / "check"

    def settings(self) -> Settings:
        if not self.config.is_file():
            raise EdriskError(
                f"{self.root} has no edrisk.toml. Name a workspace with -w or EDRISK_WORKSPACE, "
                "or create one with `edrisk init`."
            )
        return read_toml(self.config, Settings)

    def copy_rules(self, target: Path) -> None:
        """Gather the rules in force: the workspace's own files, and the shipped one for any that it lacks."""
        target.mkdir(parents=True, exist_ok=True)
        for shipped in resources.RULES.iterdir():
            own = self.rules / shipped.name
            if not (target / shipped.name).exists():
                shutil.copyfile(own if own.is_file() else shipped, target / shipped.name)

    def risk_file(self, site: str, as_of: datetime, timezone: str) -> Path:
        score_date: date = as_of.astimezone(ZoneInfo(timezone)).date()
        return self.risk_scores / f"score_date={score_date}" / f"{site}.{stamp(as_of)}.parquet"

    def has_night(self, site: str, as_of: datetime, timezone: str) -> bool:
        """Whether anything is published for the site on this as-of's date."""
        return any(self.risk_file(site, as_of, timezone).parent.glob(f"{site}.*.parquet"))

    def published(self, site: str) -> dict[datetime, Path]:
        """A site's published files, by as-of."""
        return {
            datetime.strptime(path.name.split(".")[1], _STAMP).replace(tzinfo=UTC): path
            for path in self.risk_scores.glob(f"*/{site}.*.parquet")
        }
