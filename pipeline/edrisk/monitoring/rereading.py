"""Reads past nights' visits from the source again, and cleans them as the model that scored them would."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from duckdb import DuckDBPyConnection

from edrisk.clean.rules import Rules
from edrisk.clean.site import clean
from edrisk.core.storage import remove
from edrisk.extract.scope import Scope, Window
from edrisk.extract.staging import stage_source
from edrisk.runtime import engine
from edrisk.runtime.local_disk import scratch_folder
from edrisk.settings.config import Settings, Site
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions.card import Card, verified_card


@dataclass(frozen=True)
class Rereader:
    """Reads one site's source again. Use `cleaned` inside `staged`, which deletes the rows at its end."""

    workspace: Workspace
    settings: Settings
    site: str

    @property
    def source(self) -> Site:
        """The site's present settings."""
        return self.settings.sources[self.site]

    @property
    def scratch(self) -> Path:
        """The folder of the staged rows."""
        return self.workspace.monitoring / self.site / "scratch"

    @contextmanager
    def staged(self, card: Card, start: datetime, end: datetime) -> Iterator[None]:
        """Stage the visits present between these times, and all of their patients' other visits and orders."""
        try:
            stage_source(
                self.source,
                Scope(end, Window.since(start, self.source, card.sites[self.site].conventions.longest_stay)),
                self.scratch / "staged.duckdb",
                site=self.site,
                base=self.workspace.root,
                timezone=self.settings.timezone_of(self.site),
            )
            yield
        finally:
            remove(self.scratch)

    @contextmanager
    def cleaned(self, card: Card, start: datetime, as_of: datetime, source: Site) -> Iterator[DuckDBPyConnection]:
        """A clean copy of what is staged, so that one reading of the source serves several as-ofs."""
        verified_card(self.workspace, card.version)
        rules = Rules.load(self.workspace.rules_of(card.version))
        with (
            scratch_folder(self.scratch) as folder,
            engine.connect(shutil.copyfile(self.scratch / "staged.duckdb", folder / "clean.duckdb")) as db,
        ):
            clean(db, rules, source, as_of, card.sites[self.site].conventions, start)
            yield db
