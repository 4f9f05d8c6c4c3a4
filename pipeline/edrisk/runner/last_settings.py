"""The workspace as a long-lived process sees it, while somebody may be editing edrisk.toml."""

from dataclasses import dataclass, field

from edrisk.core.errors import EdriskError
from edrisk.settings.config import Settings
from edrisk.workspace.folder import Workspace


@dataclass(frozen=True)
class WithLastSettings(Workspace):
    """A typing error stops the ticks. The destinations and the front page must still be able to say so."""

    _last: list[Settings] = field(default_factory=list, compare=False, repr=False)

    def settings(self) -> Settings:
        """Those of edrisk.toml or, while that is faulty, the last sound ones that were read."""
        try:
            self._last[:] = [super().settings()]
        except EdriskError:
            if not self._last:
                raise
        return self._last[0]
