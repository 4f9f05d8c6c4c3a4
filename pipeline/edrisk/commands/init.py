"""edrisk init."""

import json
import re
import shlex
from pathlib import Path
from urllib.parse import unquote

import tzlocal
from pydantic import ValidationError

from edrisk.core.errors import EdriskError
from edrisk.core.storage import atomically
from edrisk.settings.config import Site
from edrisk.settings.source import is_url
from edrisk.workspace.folder import Workspace, keep_files_private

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
_EXAMPLES = """\
# sex_codes = { 1 = "M", 2 = "F" }
# leave_out.children.where = "age < 18"

# Where your names differ from those in docs/sources.md, give each table a section like this, or a select:
# [sources.main.tables.emg_visit]
# name = "encounters"
# columns = { visit_id = "encounter_no", arrived_at = "registered" }
"""
_PASSWORD = "WAREHOUSE_PASSWORD"
_SQLITE_SUFFIXES = (".db", ".sqlite", ".sqlite3")
_SOURCES = "Name a folder with a file per table, an SQLite file, or a URL such as postgresql://user@host:5432/database."


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def create(workspace: Workspace, location: str, timezone: str, extra: str = "", source_extra: str = "") -> None:
    """Write edrisk.toml and any missing rule files. The extras are TOML lines for the file's top and for the site."""
    keep_files_private()
    workspace.copy_rules(workspace.rules)
    with atomically(workspace.config) as draft:
        text = _TEMPLATE.format(
            timezone=_quoted(timezone), location=_quoted(location), extra=extra, source_extra=source_extra
        )
        draft.write_text(text, encoding="utf-8")


def machine_zone() -> str:
    """This machine's IANA time zone, or UTC if it has no name."""
    return tzlocal.get_localzone_name() or "UTC"


def init(folder: Path, source: str, preset: str | None) -> None:
    """Create a workspace for the source, without storing its password. Raises EdriskError if there is one already."""
    workspace = Workspace(folder)
    if workspace.config.exists():
        raise EdriskError(f"{workspace.config} exists already. Edit it, or choose another folder.")
    location = _without_password(source)
    try:
        Site(location=location)
    except ValidationError as error:
        raise EdriskError(f"--source: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None
    has_password, lines = location != source, []
    if is_url(location) and not location.startswith("sqlite"):
        setting = f'password_env = "{_PASSWORD}"  # the environment variable that holds the password\n'
        lines.append(setting if has_password else f"# {setting}")
    else:
        location = _local(location, workspace.root)
    lines.append(f"preset = {_quoted(preset)}\n" if preset else _EXAMPLES)
    # MIMIC's dates are shifted, so no zone's clock changes apply to them.
    is_shifted = preset == "mimic-iv-ed"
    zone = "UTC" if is_shifted else machine_zone()
    create(workspace, location, zone, source_extra="".join(lines))

    print(f"Created {workspace.config}.")
    if has_password:
        print(
            f"The password was not stored. Put it in the variable {_PASSWORD}, and clear it from your shell's history."
        )
    if is_shifted:
        print("MIMIC's dates are shifted as far as the 2200s, so each command needs an --as-of that late. Next:")
    else:
        print(f"Its timezone is this machine's, {zone}: correct it if the source's times are in another. Next:")
    options = ["-w", str(folder), *(["--as-of", "2220-01-01"] if is_shifted else [])]
    for command in ("check", "train") if is_shifted else ("check", "train", "run"):
        print(f"  edrisk {command} {shlex.join(options)}")


def _without_password(source: str) -> str:
    """Drops the password from user:password@host. One that stands anywhere else is left for the settings to refuse."""
    scheme, _, rest = source.partition("://")
    credentials, _, address = rest.rpartition("@")
    if not credentials or "?" in credentials or scheme.startswith("sqlite"):
        return source
    return f"{scheme}://{re.split('[:/]', credentials)[0]}@{address}"


def _local(source: str, root: Path) -> str:
    """A path on the command line starts from the current folder, but one in edrisk.toml from the workspace."""
    is_sqlite = is_url(source)
    path = Path(unquote(source.partition(":///")[2]) if is_sqlite else source).expanduser().resolve()
    is_sqlite |= path.suffix.lower() in _SQLITE_SUFFIXES
    if not (path.is_file() if is_sqlite else path.exists()):
        # A URL without its scheme may hold a password.
        named = "" if "@" in source else f" {path}"
        raise EdriskError(f"--source{named} does not exist. {_SOURCES}")
    if path.is_file() and not is_sqlite and path.suffix.lower() != ".zip":
        raise EdriskError(f"--source {path} is one file. {_SOURCES}")
    location = str(path.relative_to(root) if path.is_relative_to(root) else path)
    return "sqlite:///" + location.replace("%", "%25").replace("?", "%3F") if is_sqlite else location
