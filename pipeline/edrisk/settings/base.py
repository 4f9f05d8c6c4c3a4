"""What every settings file shares: strict keys, durations, and errors that name the setting."""

import re
import tomllib
from datetime import timedelta
from pathlib import Path
from typing import Annotated, TypeVar
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, PlainSerializer, ValidationError

from edrisk.core.errors import EdriskError

_UNITS = {"d": timedelta(days=1), "h": timedelta(hours=1), "m": timedelta(minutes=1)}


def parse_duration(text: object) -> timedelta:
    """The span that "30m", "72h" or "7d" means; a timedelta passes through. Raises ValueError for anything else."""
    if isinstance(text, timedelta):
        return text
    match = re.fullmatch(r"(\d{1,6}) ?([mhd])", str(text).strip())
    if not match:
        raise ValueError(f'{text!r} is not a duration; write a whole number and m, h or d, such as "72h"')
    return int(match[1]) * _UNITS[match[2]]


def format_duration(span: timedelta) -> str:
    """The span, in whole minutes, as `parse_duration` reads it. Whole days are written as hours up to "72h"."""
    if span % _UNITS["h"]:
        return f"{span // _UNITS['m']}m"
    return f"{span // _UNITS['h']}h" if span % _UNITS["d"] or span <= timedelta(days=3) else f"{span.days}d"


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f'{name!r} is not a time zone; write a name such as "Europe/Copenhagen"') from None
    return name


Duration = Annotated[timedelta, BeforeValidator(parse_duration), PlainSerializer(format_duration)]
Zone = Annotated[str, AfterValidator(_known_zone)]


class Section(BaseModel):
    """A table of a settings or rule file. It is frozen, and refuses unknown keys, NaN and infinity."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, allow_inf_nan=False)


S = TypeVar("S", bound=BaseModel)


def read_toml(path: Path, shape: type[S]) -> S:
    """The file, validated as `shape`. Raises EdriskError with the file's path and each faulty setting."""
    try:
        return shape.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise EdriskError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise EdriskError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise EdriskError(f"{path} is not valid TOML: {error}") from None
    except ValidationError as error:
        faults = [
            ".".join(map(str, fault["loc"]))
            + (": " if fault["loc"] else "")
            + ("unknown key" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, "))
            for fault in error.errors()
        ]
        raise EdriskError(f"{path}: " + "; ".join(faults)) from None
