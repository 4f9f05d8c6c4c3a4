"""A URL's options, which arrive as text."""

from typing import Any

from sqlalchemy import URL
from sqlalchemy.util import asbool


class OptionFault(ValueError):
    """An option is wrong. The message completes the words "location under [section]", and holds no secret."""


def options_of(url: URL) -> dict[str, Any]:
    """The options by name. Raises OptionFault if one is given twice."""
    for name, value in url.query.items():
        if not isinstance(value, str):
            raise OptionFault(f"gives {name} twice. Give it once.")
    return dict(url.query)


def take_flag(options: dict[str, Any], name: str) -> bool | None:
    """Remove an option that is true or false, in any usual spelling, and return it. None if it is not there."""
    try:
        return asbool(options.pop(name)) if name in options else None
    except ValueError:
        raise OptionFault(f"must give {name} as true or false.") from None
