"""Failures that the user can act on. Their messages name the cause and the remedy, and never a patient."""

from pathlib import Path


class EdriskError(Exception):
    """Wrong usage, configuration or unreadable input."""

    exit_code = 2


class DamagedFile(EdriskError):
    """A stored file is not as it was written."""

    path: Path | None = None

    @classmethod
    def at(cls, path: Path, fault: str = "is damaged", remedy: str = "Restore it from a backup.") -> "DamagedFile":
        """The error for this file, with a message that names it, the fault and the remedy."""
        error = cls(f"{path} {fault}. {remedy}")
        error.path = path
        return error


class GateStop(EdriskError):
    """A critical check failed or a trained model is unsound, so nothing was published or promoted."""

    exit_code = 3


class SourceUnavailable(EdriskError):
    """A passing fault, such as a dropped connection. Trying again later may work."""


class Busy(EdriskError):
    """Another run is doing the same work. Trying again later may work."""


class Behind(EdriskError):
    """A destination has not got all that is published. Trying again later may work."""

    exit_code = 4


class Crash(EdriskError):
    """A fault of the machine or of edrisk itself, such as a full disk."""

    exit_code = 1
