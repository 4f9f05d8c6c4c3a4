"""The sections under a source's `tables`, completed with what each leaves to the source or to another section."""

from pathlib import Path

from edrisk.core.errors import EdriskError
from edrisk.core.resources import read_sql
from edrisk.extract.files import name_key
from edrisk.schemas.source import KNOWN_FROM, TABLES
from edrisk.settings.source import PLACE, UNDECIDED, Source, TableSource, is_url


def is_one_file(location: str, base: Path) -> bool:
    """Whether the location is a single table's or workbook's file, and not a folder, an archive or a database."""
    return not is_url(location) and not location.lower().endswith(".zip") and local_path(location, base).is_file()


def local_path(location: str, base: Path) -> Path:
    """A folder's or file's absolute path."""
    return (base / Path(location).expanduser()).absolute()


def place_of(settings: TableSource) -> tuple[object, ...]:
    """Equal for completed sections that read the same rows."""
    return tuple(name_key(value) if key == "name" and value else value for key, value in settings if key in PLACE)


def completed_sections(source: Source, base: Path) -> dict[str, TableSource]:
    """Every section that may have rows, emg_visit first, each with a location and one of name, file and select."""
    is_flat = is_one_file(source.location, base)
    # A wide file may bear the name of one of our tables.
    taken = {name_key(own.name or (own.file or "").split(".")[0]) for own in source.tables.values() if own.layout}
    sought = [name for name in TABLES if name == "emg_visit" or not (is_flat or name_key(name) in taken)]
    names = [name for name in dict.fromkeys([*TABLES, *source.tables]) if name in sought or name in source.tables]
    return {name: _completed(source, name, base) for name in names if name not in source.without_tables}


def _completed(source: Source, name: str, base: Path) -> TableSource:
    own = source.tables.get(name, TableSource())
    if own.part_of:
        whole = _completed(source, own.part_of, base)
        place = {key: value for key, value in whole if key in PLACE}
        return own.model_copy(update=place | {"columns": _with_visit_id(own, whole)})
    location = own.location or source.location
    filled: dict[str, object] = {
        "location": location,
        "password_env": own.password_env if own.location else source.password_env,
        "encoding": own.encoding or source.encoding,
        "date_order": own.date_order or source.date_order,
    }
    has_origin = own.select or own.name or own.file
    if is_one_file(location, base):
        path = local_path(location, base)
        filled |= {"location": str(path.parent)} | ({} if has_origin else {"file": path.name})
    elif source.preset and not (has_origin or own.layout):
        filled["select"] = read_sql(f"presets/{source.preset}/{name}")
    elif not has_origin:
        filled["name"] = name
    own = own.model_copy(update=filled)
    if name != "emg_visit" and place_of(own) == place_of(visits := _completed(source, "emg_visit", base)):
        return own.model_copy(update={"columns": _with_visit_id(own, visits)} if own.layout else {})
    return own


def _with_visit_id(part: TableSource, whole: TableSource) -> dict[str, str]:
    return {ours: theirs for ours, theirs in whole.columns.items() if ours == "visit_id"} | part.columns


def require_decided(source: Source, section: str) -> None:
    """Raises EdriskError with every line that `edrisk init` left for a person, and what to write there."""
    lines = []
    for name, table in source.tables.items():
        place = f"Under [{section}.tables.{name}]"
        for ours in (ours for ours, theirs in table.columns.items() if theirs == UNDECIDED):
            meaning = f"says {KNOWN_FROM[ours]}" if ours in KNOWN_FROM else f"holds {ours}"
            lines.append(f'{place}, write columns.{ours} = "NAME", where NAME is the column that {meaning}.')
        if table.known_at == UNDECIDED:
            choices = '"departure"' if table.event else '"arrival" or "departure"'
            lines.append(f"{place}, write known_at = {choices}, if that is when the values were known.")
        if UNDECIDED in table.event_values:
            lines.append(f"{place}, list the outcomes that mean a {table.event} in event_values, and the rest in "
                         "other_values.")  # fmt: skip
    if lines:
        raise EdriskError(
            f'edrisk.toml still has "{UNDECIDED}" on {len(lines)} line(s). The candidates stand beside each.\n  '
            + "\n  ".join(lines)
        )
