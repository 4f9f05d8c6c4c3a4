"""Reads the suites: the shipped ones, with a workspace's changes.

A gate's suite is `<gate>.json`, and a table's is `<gate>/<table>.json`. Reading them imports Great Expectations only
for a row condition that is in text.
"""

import json
import re
from functools import cache, lru_cache
from itertools import count
from pathlib import Path
from textwrap import shorten
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from edrisk.core import resources
from edrisk.core.errors import EdriskError
from edrisk.gates import frames
from edrisk.gates.checks import Check, Meta
from edrisk.gates.overrides import faults_in, merged
from edrisk.workspace.run import Run
from edrisk.workspace.upgrade.suites import is_namesake

LARGEST_FILE = 1_000_000


class _Entry(BaseModel, extra="allow"):
    meta: dict[str, Any] | None = None
    kwargs: dict[str, Any] = Field(default_factory=dict)


class _File(BaseModel):
    expectations: list[_Entry]


def shipped_checks() -> dict[str, list[Check]]:
    """By gate, every check that edrisk ships: those of its facts, and then those of its tables."""
    return {gate: list(_shipped(gate).values()) for gate in frames.GATES}


def frames_of(run: Run) -> dict[str, frames.Frames]:
    """By gate, the frames that this kind of run has: a night's or a training's."""
    return frames.NIGHT if run.plan.window_start else frames.TRAINING


def checks_of(run: Run) -> dict[str, list[Check]]:
    """By gate, the checks that apply to this kind of run: those whose frame it has."""
    suites, kind = read_suites(run.workspace.root / "expectations"), "nights" if run.plan.window_start else "training"
    return {
        gate: [check for check in suites[gate] if check.meta.frame in known and check.meta.only_in in (None, kind)]
        for gate, known in frames_of(run).items()
    }


def read_suites(own_folder: Path) -> dict[str, list[Check]]:
    """By gate, the shipped checks with the changes in `own_folder`. Raises EdriskError for a faulty file."""
    return _with_own(own_folder, _files(own_folder) if own_folder.exists() else ())


@lru_cache(maxsize=4)
def _with_own(folder: Path, files: tuple[tuple[str, Path, bytes], ...]) -> dict[str, list[Check]]:
    checks = {gate: dict(_shipped(gate)) for gate in frames.GATES}
    for gate, path, content in files:
        for entry in _entries(path, content, is_of_a_table=path.parent != folder):
            name = entry["meta"]["check"]
            for suite in checks.values():
                if (shipped := suite.get(name)) and not shipped.own_file and is_namesake(entry, shipped.meta.frame):
                    # The site's waivers and queries go by that name.
                    meta = suite.pop(name).meta.model_copy(update={"check": f"edrisk_{name}"})
                    suite[meta.check] = shipped.model_copy(update={"meta": meta})
            known, elsewhere = checks[gate].get(name), [suite for key, suite in checks.items() if key != gate]
            if (known and known.own_file) or any(name in suite for suite in elsewhere):
                raise EdriskError(f"{path}: the check {name!r} is named twice, or belongs to another gate.")
            checks[gate][name] = merged(known, entry, gate, path).model_copy(update={"own_file": path})
    return {gate: list(suite.values()) for gate, suite in checks.items()}


@cache
def _shipped(gate: str) -> dict[str, Check]:
    folder = resources.EXPECTATIONS
    return {
        entry["meta"]["check"]: merged(None, entry, gate, path)
        for path in filter(Path.exists, _places(folder, gate))
        for entry in _entries(path, path.read_bytes(), is_of_a_table=path.parent != folder)
    }


def _places(folder: Path, gate: str) -> list[Path]:
    tables = [name for name in frames.of_gate(gate) if name in frames.TABLES]
    return [folder / f"{gate}.json", *(folder / gate / f"{name}.json" for name in tables)]


def _files(folder: Path) -> tuple[tuple[str, Path, bytes], ...]:
    """Each of a workspace's suites, with its gate and content. One in the wrong place would never be run."""
    gates = {path: gate for gate in frames.GATES for path in _places(folder, gate)}
    found = {*folder.glob("[!.]*.json"), *folder.glob("[!.]*/[!.]*.json")}
    for path in sorted(found - set(gates)):
        # Any other folder, such as one of backups, is the site's own affair.
        if path.parent == folder or path.parent.name in frames.GATES or path.stem in (*frames.STAGED, "risk_scores"):
            names = ", ".join(place.relative_to(folder).as_posix() for place in gates)
            raise EdriskError(f"{path} is named after no gate or table. The suites in {folder} can be {names}.")
        found.remove(path)
    for path in found:
        if path.stat().st_size > LARGEST_FILE:
            raise EdriskError(f"{path} is larger than {LARGEST_FILE:,} bytes, which is the limit for a suite.")
    return tuple((gate, path, path.read_bytes()) for path, gate in gates.items() if path in found)


def _entries(path: Path, content: bytes, *, is_of_a_table: bool) -> list[dict[str, Any]]:
    try:
        stored = _File.model_validate(json.loads(content)).expectations
    except ValidationError as error:
        raise EdriskError(f'{path}: {faults_in(error)}. A suite is {{"expectations": [...]}}.') from None
    except (ValueError, RecursionError) as error:
        raise EdriskError(f"{path} is not valid JSON in UTF-8: {error}") from None
    entries = [entry.model_dump(exclude={"id", "rendered_content"}) | {"meta": entry.meta or {}} for entry in stored]
    for number, entry in enumerate(entries):
        if is_of_a_table:
            if "check" not in entry["meta"] and "type" in entry:
                entry |= _named(entry, path, [other["meta"].get("check") for other in entries])
            if entry["meta"].setdefault("frame", path.stem) != path.stem:
                raise EdriskError(f"{path}: expectations.{number}.meta.frame is not this file's table. Remove it.")
        if not isinstance(entry["meta"].get("check"), str):
            raise EdriskError(f"{path}: expectations.{number}.meta.check must give the check's name.")
    return entries


def _named(entry: dict[str, Any], path: Path, taken: list[Any]) -> dict[str, Any]:
    """What a table's expectation lacks if it was written for Great Expectations alone."""
    table, column = path.stem, entry["kwargs"].get("column")
    expected = re.sub(r"^expect_(column_|table_)?(values_to_)?", "", str(entry["type"]))
    words = re.findall(r"[^\W_]+", f"{table} {column or ''} {expected}")
    stem = shorten(" ".join(words), 36, placeholder="").replace(" ", "_")
    name = next(name for n in count(1) if (name := f"{stem}_{n}" if n > 1 else stem) not in taken)
    place = f"{table}.{column}" if column else table
    meta = {"check": name, "remedy": f"Correct the source, or change expectations/{path.parent.name}/{path.name}."}
    if not entry.get("description"):
        meta["title"] = f"A rule of this hospital's own for {place[:100]} is not met"
    return {
        "severity": entry.get("severity", "warning"),
        "description": entry.get("description") or f"The site expects of {place}: {expected.replace('_', ' ')}.",
        "meta": meta | {key: value for key, value in entry["meta"].items() if key in Meta.model_fields},
    }
