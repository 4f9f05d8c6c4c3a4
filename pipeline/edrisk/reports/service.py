"""Which model is in service, and which waits for approval. A damaged file never keeps the front page unwritten."""

from datetime import UTC, datetime

from edrisk.core import damage
from edrisk.monitoring.summary import Summary
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions import promotions
from edrisk.workspace.versions.card import Card, read_card, versions

CURRENT, WAITING = "in use", "waiting for approval"
_N_LISTED = 8


class Service:
    """The models as they stand. `approval` is a person's decision for the `current` one, if there was any."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._cards: dict[str, Card | None] = {}
        self._entries: list[promotions.Entry] = []
        self._standing: list[str] = []
        self.waiting: str | None = None
        with damage.tolerated():
            self._entries, self._standing = promotions.entries(workspace), promotions.in_service(workspace)
            self.waiting = promotions.shadow(workspace, datetime.max.replace(tzinfo=UTC), self.current or "")
        card = self.card(self.current)
        self.approval = promotions.approval(workspace, card) if card else None

    @property
    def current(self) -> str | None:
        """The version in service."""
        return self._standing[-1] if self._standing else None

    def card(self, version: str | None) -> Card | None:
        """A version's card; None if it is gone or damaged."""
        if version and version not in self._cards:
            self._cards[version] = None
            if (self._workspace.models / version).exists():
                with damage.tolerated():
                    self._cards[version] = read_card(self._workspace, version)
        return self._cards[version] if version else None

    def scorer(self, site: str) -> str | None:
        """The version that will score the site's next run."""
        card = self.card(self.current)
        return card.scorers.get(site) if card else None

    def is_provisional(self, version: str | None) -> bool:
        """Whether the version was made without a test."""
        card = self.card(version)
        return bool(card and card.provisional)

    def needs_retraining(self, site: str, summary: Summary) -> bool:
        """Whether monitoring said so, of a model that has not been replaced since."""
        return bool(summary.reasons) and summary.model_version in (None, self.scorer(site) or summary.model_version)

    def listing(self) -> dict[str, str]:
        """The state of the newest versions and of the one in service, newest first."""
        stored = versions(self._workspace)
        shown = {*stored[-_N_LISTED:], *(each for each in stored if each in (self.current, self.waiting))}
        states = {entry.version: "withdrawn" for entry in self._entries} | dict.fromkeys(self._standing, "replaced")
        states |= {self.current or "": CURRENT, self.waiting or "": WAITING}
        return {
            version: promotions.FOREIGN
            if promotions.is_foreign(self._workspace, version)
            else states.get(version, "never used")
            for version in sorted(shown, reverse=True)
        }
