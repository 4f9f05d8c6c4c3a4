"""edrisk init."""

import os
import re
import shlex
from pathlib import Path
from urllib.parse import unquote

import tzlocal
from pydantic import ValidationError

from edrisk.core import resources
from edrisk.core.errors import EdriskError
from edrisk.core.storage import atomically
from edrisk.drafting.lines import quoted
from edrisk.drafting.samples import MOST_TABLES, look_at
from edrisk.drafting.sections import Draft, draft
from edrisk.extract.files import SUFFIXES
from edrisk.extract.sections import is_one_file
from edrisk.settings.config import Site
from edrisk.settings.source import is_url
from edrisk.values.vocabulary import Vocabulary
from edrisk.workspace.folder import Workspace, keep_files_private

_TEMPLATE = """\
# docs/reference/settings.md lists every setting. Passwords never go in this file.
format_version = 1
timezone = {timezone}  # the zone of the source's times
{extra}
[sources.main]  # one section per site; its name is the `site` column
location = {location}  # a folder or file, relative to this file, or a database URL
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

# Where your names differ from docs/reference/source-tables.md, give each table a section like this, or a select:
# [sources.main.tables.emg_visit]
# name = "encounters"
# columns = { visit_id = "encounter_no", arrived_at = "registered" }
"""
_PASSWORD = "WAREHOUSE_PASSWORD"
_SQLITE_SUFFIXES = (".db", ".sqlite", ".sqlite3")
_SOURCES = (
    "Name a folder of tables, one table's file, an SQLite file, or a URL such as postgresql://user@host/database."
)


def create(workspace: Workspace, location: str, timezone: str, extra: str = "", source_extra: str = "") -> None:
    """Write edrisk.toml and any missing rule files. The extras are TOML lines for the file's top and for the site."""
    keep_files_private()
    workspace.copy_rules(workspace.rules)
    with atomically(workspace.config) as config:
        text = _TEMPLATE.format(
            timezone=quoted(timezone), location=quoted(location), extra=extra, source_extra=source_extra
        )
        config.write_text(text, encoding="utf-8")


def machine_zone() -> str:
    """This machine's IANA time zone, or UTC if it has no name."""
    return tzlocal.get_localzone_name() or "UTC"


def init(folder: Path, source: str, preset: str | None) -> None:
    """Create a workspace with a draft of the source's settings, and no password. Raises EdriskError if there is one."""
    workspace = Workspace(folder)
    if workspace.config.exists():
        raise EdriskError(f"{workspace.config} exists already. Edit it, or choose another folder.")
    location = _without_password(source)
    try:
        Site(location=location)
    except ValidationError as error:
        raise EdriskError(f"--source: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None
    password, has_password, lines = _password_in(source, location), location != source, []
    findings: list[str] = []
    if is_url(location) and not location.startswith("sqlite"):
        password = password or os.environ.get(_PASSWORD)
        setting = f'password_env = "{_PASSWORD}"  # the environment variable that holds the password\n'
        lines.append(setting if has_password or password else f"# {setting}")
    else:
        location = _local(location, workspace.root)
    drafted = None if preset else _draft(location, password, workspace.root, findings)
    lines.append(f"preset = {quoted(preset)}\n" if preset else drafted.text if drafted else _EXAMPLES)
    # MIMIC's dates are shifted, so no zone's clock changes apply to them.
    is_shifted = preset == "mimic-iv-ed"
    zone = "UTC" if is_shifted else machine_zone()
    create(workspace, location, zone, source_extra="".join(lines))

    print(f"Created {workspace.config}.", *findings, sep="\n")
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


def _draft(location: str, password: str | None, root: Path, findings: list[str]) -> Draft | None:
    """Adds what the user should be told to `findings`. A source that cannot be opened still gets its workspace."""
    keep_files_private()
    root.mkdir(parents=True, exist_ok=True)
    try:
        found = look_at(location, password, root)
    except EdriskError as fault:
        findings.append(f"The source could not be looked at, so no table is described. {fault}")
        findings.append(f"For a draft, put any password in {_PASSWORD}, remove edrisk.toml and run this again.")
        return None
    findings += [f"Passed over: {fault}" for fault in found.faults]
    if found.n_tables > MOST_TABLES:
        findings.append(f"Of {found.n_tables:,} tables, the {MOST_TABLES} with the likeliest names were looked at.")
    drafted = draft(found.samples, Vocabulary.load(resources.RULES), is_one_file=is_one_file(location, root))
    if not drafted:
        findings.append("No table looks like one of visits. Describe the source by hand: see docs/how-to/connect.md.")
        return None
    if not drafted.titles:
        findings.append("The source has edrisk's own tables.")
        return drafted
    findings.append("It is a draft, with these sections:")
    findings += [f"  {name}, from {quoted(title)}" for name, title in drafted.titles.items()]
    findings.append('Confirm each line that is marked "guess".')
    if drafted.n_undecided:
        findings.append(f'Fill in the {drafted.n_undecided} line(s) marked "CHOOSE", which only you can decide.')
    return drafted


def _password_in(source: str, location: str) -> str | None:
    """What `_without_password` took from the source to make the location."""
    start = len(location.rpartition("@")[0])
    return unquote(source.rpartition("@")[0][start + 1 :]) if source != location else None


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
    if path.is_file() and not is_sqlite and not path.name.lower().endswith((".zip", *SUFFIXES)):
        raise EdriskError(f"--source {path} is one file, and none of {', '.join(SUFFIXES)}. {_SOURCES}")
    location = str(path.relative_to(root) if path.is_relative_to(root) else path)
    return "sqlite:///" + location.replace("%", "%25").replace("?", "%3F") if is_sqlite else location
