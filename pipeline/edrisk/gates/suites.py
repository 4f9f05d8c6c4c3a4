"""Reads the suites: the shipped ones, with a workspace's changes. It does not import Great Expectations."""

import json
from functools import cache
from pathlib import Path
from typing import Any, Literal

import polars as pl
from pydantic import BaseModel, Field, ValidationError

from edrisk.core import resources
from edrisk.core.errors import EdriskError
from edrisk.gates import frames
from edrisk.settings.base import Section
from edrisk.settings.config import Name
from edrisk.workspace.run import Run

LARGEST_FILE = 1_000_000
_COLUMN_ARGUMENTS = ("column", "column_A", "column_B", "column_list")


class Meta(Section):
    """What edrisk adds to an expectation: its name, the rows that it judges, and what follows if it fails."""

    check: Name
    # What a failure means, in a nurse's words, and who must act on it.
    title: str | None = Field(default=None, min_length=1, max_length=200)
    owner: str = Field(default="data engineer", min_length=1, max_length=100)
    frame: str
    # An SQL condition that picks the rows to judge, such as those beyond sampling noise.
    where: str = "true"
    remedy: str = Field(min_length=1)
    # Such a check can be neither waived nor overridden.
    is_fixed: bool = False
    # Where the check fails and the night goes on, the sentence for `data_warning`. It may hold {subject}.
    row_warning: str | None = Field(default=None, min_length=1, max_length=200)
    # Who gets it: everyone, the rows with or without the subject, or those with only one set of it.
    warned_rows: Literal["all", "with", "without", "unrepeated"] = "all"


class Check(Section):
    """An expectation, as Great Expectations writes it in JSON."""

    type: str
    kwargs: dict[str, Any]
    severity: Literal["critical", "warning"]
    description: str = Field(min_length=1)
    meta: Meta


class _Named(BaseModel, extra="allow"):
    class Naming(BaseModel, extra="allow"):
        check: str

    meta: Naming
    kwargs: dict[str, Any] = Field(default_factory=dict)


class _File(BaseModel):
    expectations: list[_Named]


def frames_of(run: Run) -> dict[str, frames.Frames]:
    """By gate, the frames that this kind of run has: a night's or a training's."""
    return frames.NIGHT if run.plan.window_start else frames.TRAINING


def schema(columns: tuple[str, ...]) -> pl.Schema:
    """The types of a frame's columns, each of which is text or a float."""
    return pl.Schema({name: pl.String() if name in frames.TEXT_COLUMNS else pl.Float64() for name in columns})


def checks_of(run: Run) -> dict[str, list[Check]]:
    """By gate, the checks that apply to this kind of run: those whose frame it has."""
    suites = read_suites(run.workspace.root / "expectations")
    return {gate: [c for c in suites[gate] if c.meta.frame in known] for gate, known in frames_of(run).items()}


def read_suites(own_folder: Path) -> dict[str, list[Check]]:
    """By gate, the shipped checks with the changes in `own_folder`. Raises EdriskError for a faulty file."""
    for path in own_folder.glob("[!.]*.json"):
        if path.stem not in frames.GATES:
            raise EdriskError(f"{path} is named after no gate. The gates are {', '.join(frames.GATES)}.")
    suites = {}
    for gate in frames.GATES:
        checks, own = _shipped(gate), own_folder / f"{gate}.json"
        suites[gate] = list((_changed(checks, own) if own.exists() else checks).values())
    _refuse_repeats([check.meta.check for checks in suites.values() for check in checks], own_folder)
    return suites


@cache
def _shipped(gate: str) -> dict[str, Check]:
    return _changed({}, resources.EXPECTATIONS / f"{gate}.json")


def _changed(checks: dict[str, Check], path: Path) -> dict[str, Check]:
    entries = {entry["meta"]["check"]: entry for entry in _entries(path)}
    return checks | {
        name: _merged(checks.get(name), entry, path.stem, f"{path}, check {name!r}") for name, entry in entries.items()
    }


def _entries(path: Path) -> list[dict[str, Any]]:
    if path.stat().st_size > LARGEST_FILE:
        raise EdriskError(f"{path} is larger than {LARGEST_FILE:,} bytes, which is the limit for a suite.")
    try:
        entries = _File.model_validate(json.loads(path.read_text(encoding="utf-8-sig"))).expectations
    except ValidationError as error:
        raise EdriskError(f'{path}: {_faults(error)}. A suite is {{"expectations": [...]}}.') from None
    except (ValueError, RecursionError) as error:
        raise EdriskError(f"{path} is not valid JSON in UTF-8: {error}") from None
    _refuse_repeats([entry.meta.check for entry in entries], path)
    return [entry.model_dump(exclude={"id"}) for entry in entries]


def _refuse_repeats(names: list[str], place: Path) -> None:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise EdriskError(f"{place}: the check {name!r} is named twice, or belongs to another gate.")
        seen.add(name)


def _merged(shipped: Check | None, entry: dict[str, Any], gate: str, place: str) -> Check:
    """What an entry leaves out stays as shipped. Under another `type`, the shipped `kwargs` do not."""
    if shipped:
        base = shipped.model_dump()
        kept = base["kwargs"] if entry.get("type", shipped.type) == shipped.type else {}
        entry = base | entry | {"kwargs": kept | entry["kwargs"], "meta": base["meta"] | entry["meta"]}
    try:
        check = Check.model_validate(entry)
    except ValidationError as error:
        hint = "" if shipped else f" No check of the gate {gate} has this name, so it must be given in full."
        raise EdriskError(f"{place}: {_faults(error)}.{hint}") from None
    if shipped and shipped.meta.is_fixed and check != shipped:
        raise EdriskError(f"{place} guards the integrity of the results and cannot be changed. Remove the entry.")
    _require_columns(check, frames.NIGHT.get(gate, {}) | frames.TRAINING[gate], place)
    return check


def _require_columns(check: Check, known: frames.Frames, place: str) -> None:
    frame = check.meta.frame
    if frame not in known:
        raise EdriskError(f"{place}: there is no frame {frame!r}. This gate has {', '.join(known)}.")
    listing = f"The frame {frame} has the columns {', '.join(known[frame])}."
    for given in (check.kwargs[argument] for argument in _COLUMN_ARGUMENTS if argument in check.kwargs):
        for column in given if isinstance(given, list) else [given]:
            if column not in known[frame]:
                raise EdriskError(f"{place}: there is no column {column!r}. {listing}")
    try:
        pl.DataFrame(schema=schema(known[frame])).filter(pl.sql_expr(check.meta.where))
    except pl.exceptions.PolarsError:
        raise EdriskError(f"{place}: meta.where is not an SQL condition on its frame. {listing}") from None


def _faults(error: ValidationError) -> str:
    return "; ".join(
        f"{'.'.join(map(str, fault['loc'])) or 'the file'}: {fault['msg']}" for fault in error.errors()[:5]
    )


def shipped_checks() -> dict[str, list[Check]]:
    """By gate, every check that edrisk ships, in its suite's order."""
    return {gate: list(_shipped(gate).values()) for gate in frames.GATES}
