"""Tries each destination, and delivers nothing."""

from edrisk.commands.check.tables import heading
from edrisk.core import redaction
from edrisk.core.errors import EdriskError
from edrisk.delivery.dispatch import recipient
from edrisk.workspace.folder import Workspace


def check_destinations(workspace: Workspace) -> dict[str, EdriskError]:
    """Print what was found at each, and return the faults by the settings' section."""
    faults = {}
    for name, destination in workspace.settings().deliver.items():
        heading(f"Destination {name}")
        failures: list[EdriskError] = []
        with redaction.collected(failures):
            print(recipient(workspace, name, destination).check())
        for failure in failures:
            faults[f"[deliver.{name}]"] = failure
            print("This destination cannot be used; the error is at the end.")
    return faults
