"""The command itself."""

from pathlib import Path

from edrisk.commands.explain.in_full import print_in_full
from edrisk.commands.explain.publications import find_night
from edrisk.commands.explain.summary import print_summary
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions.card import read_card


def explain(
    folder: Path, visit_id: str, as_of: str | None, site: str | None, run_id: str | None, *, in_full: bool = False
) -> None:
    """Print what was published for a visit, from the latest night that matches and lists it: a screen, or `in_full`.

    Raises EdriskError if no night does, or if several sites have the id and none is named.
    """
    workspace = Workspace(folder)
    settings = workspace.settings()
    night = find_night(workspace, settings, visit_id, as_of, site, run_id)
    shown = next(each for each in reversed(night) if each.row and run_id in (None, each.run_id))
    row = shown.row
    assert row
    zone = settings.timezone_of(row["site"]) if row["site"] in settings.sources else settings.timezone
    card = read_card(workspace, row["model_version"])
    (print_in_full if in_full else print_summary)(workspace, row, night, card, zone)
