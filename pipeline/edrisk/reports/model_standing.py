"""Where a model version stands, and who decided so."""

from contextlib import suppress
from dataclasses import dataclass

from edrisk.core.errors import EdriskError
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions import promotions
from edrisk.workspace.versions.card import Card, read_card


@dataclass(frozen=True)
class Standing:
    """All that can change in a version's report."""

    status: str
    # The log's entries about it, oldest first.
    decisions: list[promotions.Entry]
    approval: promotions.Entry | None
    # The rollback of another version that put it back in service.
    comeback: promotions.Entry | None
    # The sites that it goes on scoring, because the current version was adapted to others.
    kept_sites: list[str]

    @property
    def mark(self) -> str:
        """Differs whenever the report would."""
        comeback = f"{self.comeback.at:%Y%m%d%H%M%S}" if self.comeback else ""
        return f"{self.status}/{len(self.decisions)}/{len(self.kept_sites)}/{comeback}"


def standing_of(workspace: Workspace, card: Card, status: str) -> Standing:
    """`status` is the version's among `promotions.statuses`."""
    entries, kept_sites = promotions.entries(workspace), []
    for current in promotions.in_service(workspace)[-1:]:
        with suppress(EdriskError, OSError):
            kept_sites = [site for site, by in read_card(workspace, current).other_sites.items() if by == card.version]
    return Standing(
        status=status,
        decisions=[entry for entry in entries if entry.version == card.version],
        approval=promotions.approval(workspace, card),
        comeback=entries[-1] if status == "current" and entries[-1].action == "rollback" else None,
        kept_sites=kept_sites,
    )
