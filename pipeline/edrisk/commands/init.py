"""edrisk init."""

import json
import shlex
from pathlib import Path

import tzlocal
from pydantic import ValidationError

from edrisk.errors import EdriskError
from edrisk.settings.config import Site
from edrisk.settings.source import is_url
from edrisk.storage import atomically
from edrisk.workspace import Workspace, keep_files_private

_TEMPLATE = """\
# docs/settings.md lists every setting. Passwords never go in this file.
format_version = 1
timezone = {timezone}  # the zone of the source's times
{extra}
[sources.main]  # one section per site; its name is the `site` column
location = {location}  # a folder, relative to this file, or a database URL
{source_extra}
[outcome]
horizon = "72h"  # durations: m, h, d

[training]
landmarks = ["30m", "2h", "6h", "24h", "departure"]
champion = "auto"  # or a model's name
promotion = "manual"  # the first sound model is promoted; later ones wait for approval, or "auto"

[scoring]
window = "24h"
"""


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def create(workspace: Workspace, location: str, timezone: str, preset: str | None = None, extra: str = "") -> None:
    keep_files_private()
    source_extra = f"preset = {_quoted(preset)}\n" if preset else ""
    if is_url(location) and not location.startswith("sqlite"):
        source_extra += '# password_env = "WAREHOUSE_PASSWORD"  # the environment variable that holds the password\n'
    workspace.copy_rules(workspace.rules)
    with atomically(workspace.config) as draft:
        text = _TEMPLATE.format(
            timezone=_quoted(timezone), location=_quoted(location), extra=extra, source_extra=source_extra
        )
        draft.write_text(text, encoding="utf-8")


def machine_zone() -> str:
    return tzlocal.get_localzone_name() or "UTC"


def init(folder: Path, source: str, preset: str | None) -> None:
    workspace = Workspace(folder)
    if workspace.config.exists():
        raise EdriskError(f"{workspace.config} exists already. Edit it, or choose another folder.")
    try:
        Site(location=source)
    except ValidationError as error:
        raise EdriskError(f"--source: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None
    if not is_url(source):
        path = Path(source).expanduser().resolve()
        if not path.exists():
            raise EdriskError(f"--source {path} does not exist. Name the folder with the tables, or a database URL.")
        source = str(path.relative_to(workspace.root) if path.is_relative_to(workspace.root) else path)
    zone = machine_zone()
    create(workspace, source, zone, preset)
    print(f"Created {workspace.config}. Check that the source's times are in {zone}, then:")
    print("\n".join(f"  edrisk {command} -w {shlex.quote(str(folder))}" for command in ("check", "train", "run")))
