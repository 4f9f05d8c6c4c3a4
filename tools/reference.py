"""Generates the pages of docs/reference/ from the code, the rule files and the suites. `make docs` runs it."""

import ast
import inspect
import json
import math
import re
import tomllib
from itertools import pairwise, takewhile
from pathlib import Path
from typing import get_args, get_origin

import polars as pl
import typer
from pydantic import TypeAdapter

from edrisk import cli
from edrisk.clean.meanings import interpret
from edrisk.clean.rules import Rules
from edrisk.core import errors
from edrisk.core.resources import RULES
from edrisk.extract.times import TimeReader
from edrisk.gates import frames
from edrisk.gates.key_inputs import KEY_ITEMS
from edrisk.gates.suites import shipped_checks
from edrisk.models.registry import MODEL_CLASSES
from edrisk.safety.red_flags import ADULT, RedFlags
from edrisk.schemas import source
from edrisk.schemas.alerts import Notices
from edrisk.schemas.tables import Rejects
from edrisk.schemas.views import VIEWS
from edrisk.settings.base import Section
from edrisk.settings.config import BandCuts, Settings, Site
from edrisk.settings.model_names import DEEP, STANDARD
from edrisk.values.people import read_age, read_triage

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
TYPES = {pl.String: "text", pl.Boolean: "boolean", pl.Date: "date", pl.Datetime: "time", pl.Float64: "number"}


def code(*names):
    return ", ".join(f"`{name}`" for name in names if name)


def table(heads, rows):
    def line(cells):
        return "| " + " | ".join(" ".join(str(cell or "").split()).replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(heads.split(", ")), "|---" * len(heads.split(", ")) + "|", *map(line, rows)])


def commands():
    yield "This is what `--help` says. Results go to stdout, and progress and logs to stderr."
    for name, command in typer.main.get_command(cli.app).commands.items():
        records = (parameter.get_help_record(typer.Context(command)) for parameter in command.params)
        yield from (f"## edrisk {name}", inspect.cleandoc(command.help))
        yield table("Argument or option, Meaning", [(code(names), meaning) for names, meaning in records])
    yield "## Exit codes"
    faults = (errors.Crash, errors.EdriskError, errors.GateStop, errors.Behind)
    rows = [("0", "Done."), *((fault.exit_code, fault.__doc__) for fault in faults), (130, "Interrupted by Ctrl-C.")]
    yield table("Code, Meaning", rows)


def settings():
    yield "An unknown key in `edrisk.toml` is an error. A duration is a whole number with `m`, `h` or `d`."
    yield from _section("", Settings)


def _section(path, section):
    meanings, rows, inner = _field_docstrings(section), [], []
    for name, field in section.model_fields.items():
        kinds = (field.annotation, *get_args(field.annotation))
        if own := next((kind for kind in kinds if _is_section(kind)), None):
            key = ".TABLE" if name == "tables" else ".NAME" * (get_origin(field.annotation) is dict)
            inner.append((f"{path}.{name}{key}".lstrip("."), own))
            continue
        if name not in meanings:
            raise ValueError(f"The setting {section.__name__}.{name} needs a docstring below it.")
        rows.append((code(field.alias or name), _default(field), meanings[name] + _choices(field)))
    yield from (f"## [{path}]" if path else "## Top level", inspect.getdoc(section))
    yield table("Setting, Default, Meaning", rows)
    for each in inner:
        yield from _section(*each)


def _is_section(kind):
    return isinstance(kind, type) and issubclass(kind, Section) and kind is not BandCuts


def _field_docstrings(section):
    """Read here and not by pydantic, which would parse the source at the start of every command."""
    owners = takewhile(lambda owner: owner is not Section, section.__mro__)
    bodies = (ast.parse(inspect.getsource(owner)).body[0].body for owner in owners)
    return {
        field.target.id: text.value.value
        for body in bodies
        for field, text in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def _default(field):
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    value = TypeAdapter(field.rebuild_annotation()).dump_python(default, mode="json")
    text = re.sub(r'"(\w+)":', r"\1 =", json.dumps(value))
    return "" if value in (None, [], {}) else code(text)


def _choices(field):
    schema = TypeAdapter(field.annotation).json_schema()
    choices = [choice for each in schema.get("anyOf", [schema]) for choice in each.get("enum", ())]
    return f" It is one of {code(*choices)}." if choices else ""


def source_tables():
    yield (
        "Only `emg_visit` is required, and other columns than these are never read. Ids are text, so `007` keeps its "
        "zeros. [Connect your hospital's data](../how-to/connect.md) shows how to give your own names."
    )
    layouts = {f"A section with `{name}`": each for name, each in source.LAYOUTS.items()}
    for title, each in (
        source.TABLES | {"lab_result without lab_master": source.RESULTS_WITH_VISITS} | layouts
    ).items():
        rows = [(code(name), "yes" * (name in each.required), source.MEANINGS[name]) for name in each.columns]
        yield from (f"## {title}", table("Column, Required, Meaning", rows))
    yield from _frames({"Rows set aside": Rejects})


def views():
    yield "Times are stored in UTC. [Query the risks](../how-to/query.md) has examples."
    yield from _frames(VIEWS | {"A webhook's notices": Notices})


def _frames(models):
    described = {}
    for title, model in models.items():
        columns = model.to_schema().columns
        yield from (f"## {title}", inspect.getdoc(model))
        if base := next((described[each] for each in model.__mro__ if each in described), None):
            columns = {name: each for name, each in columns.items() if name not in models[base].to_schema().columns}
            yield f"It has the columns of [{base}](#{base}){', and these' if columns else ''}."
        if columns:
            yield table("Column, Type, Can be null, Meaning", (_column(*each) for each in columns.items()))
        described[model] = title


def _column(name, column):
    kind = "integer" if column.dtype.type.is_integer() else TYPES[column.dtype.type.base_type()]
    return code(name), kind, "yes" * column.nullable, column.description


def checks():
    yield (
        "[Gates](../explanation/gates.md) explains what these are for. Each is a Great Expectations expectation on the "
        "rows of a [frame](#frames), and passes if those rows meet its rule."
    )
    for gate, suite in shipped_checks().items():
        yield f"## The {gate} gate"
        for check in suite:
            yield from _check(gate, check)
    yield "## Frames"
    yield (
        "A frame is a table of patients' rows, or a set of facts about them. In a fact, `subject` is the feed, table, "
        "item or model, `seen` says it in words, and `chance` is the probability of so large a difference on an "
        "ordinary night. `share_of_usual` is `observed` over `expected` visits in a period of `hours`. `share` is the "
        "share of `visits` that are affected, and `excess` is that less the `usual` one. `amount` is a count, ratio or "
        "number of days. `factor` is how far the values have all moved, and `separation` is how often one lies beyond "
        "a usual one."
    )
    rows = [
        (gate, code(*(name for name, own in frames.of_gate(gate).items() if own == columns)), ", ".join(columns))
        for gate in frames.GATES
        for columns in dict.fromkeys(frames.of_gate(gate).values())
    ]
    yield table("Gate, Frames, Columns", rows)
    yield from ("## Key items", f"A warning on the rows names only these items: {', '.join(sorted(KEY_ITEMS))}.")


def _check(gate, check):
    meta, runs = check.meta, {"nights": frames.NIGHT.get(gate, {}), "training": frames.TRAINING[gate]}
    kinds = " and ".join(kind for kind, known in runs.items() if meta.frame in known and meta.only_in in (None, kind))
    effect = f"It stops {kinds}" if check.severity == "critical" else f"It is a warning in {kinds}"
    arguments = (f"{name}={value!r}" for name, value in json.loads(check.definition)["kwargs"].items())
    branches = (" and ".join(filter(None, map(_condition, branch))) for branch in check.branches)
    where = ", or ".join(map(code, filter(None, branches)))
    lines = {
        "Why it matters": check.description,
        f"What the {meta.owner} should do": meta.remedy,
        "Rule": f"`{check.type}({', '.join(arguments)})` on `{meta.frame}`{where and f', where {where}'}.",
        "Warning on the rows": meta.row_warning,
    }
    yield f"### {meta.check}"
    yield f"**{meta.title}.** {effect}{', and cannot be waived or changed' * meta.is_fixed}."
    yield "\n".join(f"- {name}: {text}" for name, text in lines.items() if text)


def _condition(test):
    column, value = test["column"]["name"], test.get("parameter")
    if test["type"] == "nullity":
        return f"{column} is {'' if test['is_null'] else 'not '}null"
    return None if column == frames.FRAME else f"{column} {test['operator']} {value!r}"


def red_flags():
    flags = RedFlags.load(RULES)
    yield (
        "A value at or past a limit is flagged. A child's cell is empty where the adults' limits apply. "
        "[`red_flags.toml`](rules.md#red_flagstoml) gives the sources. **The limits have had no clinical review.**"
    )
    rows = []
    for (title, unit), limits in flags.limits.group_by("title", "standard", maintain_order=True):
        cells = {row["band"]: _limits(row) for row in limits.iter_rows(named=True)}
        children = (cells[band] for band in flags.ages)
        if any(cells.values()):
            rows.append((title, unit, cells[ADULT], *(cell * (cell != cells[ADULT]) for cell in children)))
    ages = ", ".join(f"{band.title()} (under {end:g})" for band, end in flags.ages.items())
    yield table(f"Item, Unit, Adult, {ages}", rows)


def _limits(row):
    signs = {"≤": row["low"], "≥": row["high"]}
    return " or ".join([*(f"{sign} {at:.4g}" for sign, at in signs.items() if math.isfinite(at)), *row["words"]])


def models():
    yield (
        f"By default, training fits {code(*STANDARD)}. The networks, which are {code(*DEEP)}, need the extra `deep` "
        "wherever they are trained or scored. [The model](../explanation/model.md) explains the ED paper's features."
    )
    for name, model in MODEL_CLASSES.items():
        yield from (f"## {name}", inspect.getdoc(model))


def rules():
    yield "Each section is the header of a file in a workspace's `rules/`. A missing file means the shipped one."
    for path in sorted(RULES.glob("*.toml")):
        header = re.sub(r"(?m)^# ?", "", path.read_text(encoding="utf-8").partition("\n\n")[0])
        yield f"## {path.name}"
        for text in header.split("\n\n"):
            yield f"```text\n{text}\n```" if "  " in text else text.replace("<", "&lt;")


def readings():
    examples = tomllib.loads(Path(__file__).with_name("reference_examples.toml").read_text(encoding="utf-8"))
    shipped = Rules.load(RULES)
    yield "The last column of each table is what edrisk's readers answer, under the [shipped rules](rules.md)."
    yield "## Lab results"
    rows = [(*map(code, row), _meaning(shipped, "lab_result", *row)) for row in examples["results"]]
    yield from (table("Label, Specimen, Unit, Value, Read as", rows), "## Observations")
    rows = [
        (*map(code, row), _meaning(shipped, "emg_observation", row[0], "", *row[1:]))
        for row in examples["observations"]
    ]
    yield table("Label, Unit, Value, Read as", rows)
    kind, term, text = pl.col("kind"), pl.col("term"), pl.String
    mark = pl.when("is_denied").then(pl.lit(" (denied)")).when("is_history").then(pl.lit(" (history)"))
    for title, name, read, answer, otherwise in (
        ("Events", "records", shipped.events.classify, kind, "no event"),
        ("Diagnoses and complaints", "diagnoses", shipped.terms.split, term + mark.otherwise(pl.lit("")), "no term"),
        ("Medication orders", "medications", shipped.terms.medications, term, "no drug"),
        ("Ages in years", "ages", read_age, pl.coalesce(pl.col("age").round(2).cast(text), "reason"), "missing"),
        ("Triage levels", "triage", read_triage, pl.col("triage_level").cast(pl.Int8).cast(text), "missing"),
    ):
        found = read(pl.Series(examples[name])).select("text", answer=answer).drop_nulls()
        rows = [
            (code(each), ", ".join(sorted(found.filter(text=each)["answer"])) or otherwise) for each in examples[name]
        ]
        yield from (f"## {title}", table("Written, Read as", rows))
    yield "## Times"
    yield (
        "This site is in Copenhagen, where 02:30 came twice on 31 October 2021. An unclear time is read so that "
        "nothing is known early. A row without a time reaches no model, but can still raise a red flag."
    )
    yield table("Column, Written, Read as (UTC)", [(*map(code, row), _time(*row)) for row in examples["times"]])


def _meaning(rules, source_table, label, specimen, unit, text):
    spelling = {"source_table": source_table, "label": label, "specimen": specimen, "unit": unit, "text": text}
    meanings, _ = interpret(pl.DataFrame([spelling | {"n_rows": 1}]), rules, Site(location="."), {})
    answers = []
    for row in meanings.iter_rows(named=True):
        amount = row["number"] is not None and f"{row['number']:.4g} {row['standard_unit'] or ''}".strip()
        reason = row["reason"] and ", ".join(filter(None, (row["reason"], row["no_result_kind"])))
        answers.append(f"{row['item']}: {f'*{reason}*' if reason else amount or row['category']}")
    return "; ".join(sorted(answers))


def _time(column, text):
    reader = TimeReader("Europe/Copenhagen", None, table="table", section="section")
    return reader.read(pl.DataFrame({column: [text]})).item() or "missing"


PAGES = {
    "commands": ("Commands", "`cli.py`", commands),
    "settings": ("Settings", "the docstrings in `settings/`", settings),
    "source-tables": ("Source tables", "`schemas/source.py`", source_tables),
    "views": ("Views", "`schemas/`", views),
    "checks": ("Checks", "`expectations/`", checks),
    "red-flags": ("Red flags", "`rules/red_flags.toml`", red_flags),
    "models": ("Models", "the docstrings in `models/`", models),
    "rules": ("Rule files", "the headers in `rules/`", rules),
    "readings": ("How data are read", "`tools/reference_examples.toml`", readings),
}


def page(name):
    title, origin, parts = PAGES[name]
    return (
        "\n\n".join([f"# {title}", f"*Generated by `make docs` from {origin}. Do not edit it here.*", *parts()]) + "\n"
    )


if __name__ == "__main__":
    for name in PAGES:
        (FOLDER / f"{name}.md").write_text(page(name), encoding="utf-8")
