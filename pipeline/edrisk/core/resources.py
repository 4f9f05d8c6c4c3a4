"""The files that ship with edrisk."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel carries these folders inside the package; a checkout keeps them at its root.
_ROOT = _PACKAGE if (_PACKAGE / "sql").is_dir() else _PACKAGE.parents[1]

SQL = _ROOT / "sql"
EXPECTATIONS = _ROOT / "expectations"
DAGS = _ROOT / "dags"
RULES = _PACKAGE / "rules"


def read_sql(name: str) -> str:
    """The text of a shipped SQL file, named by its path under sql/ without the suffix."""
    return (SQL / f"{name}.sql").read_text(encoding="utf-8")
