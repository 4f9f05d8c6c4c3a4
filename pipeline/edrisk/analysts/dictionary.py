"""The data dictionary, as Markdown. `python -m edrisk.analysts.dictionary` prints it."""

import inspect

import polars as pl

from edrisk.schemas.views import VIEWS

_HEAD = """# Data dictionary

Generated from the schemas: `python -m edrisk.analysts.dictionary > docs/data-dictionary.md`.
Times are stored in UTC. [Querying the risks](analysts.md) has worked queries.
"""
_TYPES = {pl.String: "text", pl.Boolean: "boolean", pl.Date: "date", pl.Datetime: "time", pl.Float64: "number"}


def dictionary() -> str:
    """The text of docs/data-dictionary.md, with a section for each view."""
    lines = [_HEAD]
    described: dict[type, str] = {}
    for view, model in VIEWS.items():
        columns = model.to_schema().columns
        lines += [f"## {view}\n", f"{inspect.getdoc(model)}\n"]
        if base := next((described[each] for each in model.__mro__ if each in described), None):
            columns = {name: each for name, each in columns.items() if name not in VIEWS[base].to_schema().columns}
            lines.append(f"It has the columns of [{base}](#{base}){', and these' if columns else ''}.\n")
        if columns:
            lines.append("| Column | Type | Can be null | Meaning |\n|---|---|---|---|")
            for name, column in columns.items():
                dtype = column.dtype.type
                kind = "integer" if dtype.is_integer() else _TYPES[dtype.base_type()]
                lines.append(f"| `{name}` | {kind} | {'yes' if column.nullable else ''} | {column.description} |")
            lines.append("")
        described[model] = view
    return "\n".join(lines)


if __name__ == "__main__":
    print(dictionary(), end="")
