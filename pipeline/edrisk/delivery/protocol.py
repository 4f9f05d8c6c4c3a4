"""What a database and a webhook share."""

from typing import Protocol

from edrisk.core.errors import EdriskError
from edrisk.workspace.deliveries import Status

# In a database's folder: what it has confirmed.
CURSOR = "cursor.json"


class Unreachable(EdriskError):
    """A destination's fault that may pass within moments, such as a dropped connection."""


class Recipient(Protocol):
    """A destination of one workspace. Its faults are EdriskErrors that quote no row, password or secret."""

    def check(self) -> str:
        """Try the destination without delivering anything, and say what was found."""

    def advance(self) -> bool:
        """Deliver a bounded part of what waits, and return whether more does. The caller holds its lock."""

    def waiting(self) -> Status:
        """How much waits, found without asking the destination."""
