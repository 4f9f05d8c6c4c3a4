"""Each check's verdict on its frame, in words that hold no patient's value and no small count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any

import pandas as pd
import polars as pl

from edrisk.core.interrupts import reraise_interrupt
from edrisk.core.small_counts import share_in_words
from edrisk.gates import conditions, frames, validation
from edrisk.gates.checks import Check
from edrisk.gates.facts import Fact
from edrisk.gates.frames import FRAME
from edrisk.gates.validation import Outcome
from edrisk.workspace.upgrade.suites import where_column, with_where_column

MOST_QUOTED = 4
_NOTHING_AMISS, _NOTHING = "Nothing out of bounds.", "Nothing to compare."


@dataclass(frozen=True)
class Verdict:
    """What a check found. `outcome` is None if it could not be evaluated, and `failures` says what failed, and when."""

    check: Check
    outcome: Outcome | None
    seen: str
    failures: list[Fact] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        """Whether it was evaluated, and met."""
        return bool(self.outcome and self.outcome.success)


class Batch:
    """A gate's frames, with the checks that will judge them. `given` may lack a table that no check judges."""

    def __init__(self, gate: str, checks: Sequence[Check], given: Mapping[str, Sequence[Fact] | pl.DataFrame]) -> None:
        self._gate, self._checks, self._given = gate, checks, given
        self._facts: dict[str, list[Fact]] = {}
        self._wholes: dict[str, pl.DataFrame] = {}
        self._columns: dict[tuple[str, str], pd.Series] = {}

    def verdicts(self) -> list[Verdict]:
        """A verdict for each check. Raises ValueError if a fact is missing or is not a number."""
        return [self._verdict(check) for check in self._checks]

    def frame(self, name: str) -> pd.DataFrame:
        """The whole frame, as Great Expectations is given it."""
        rows = self._whole(name)
        return (rows if name in frames.TABLES else rows.with_columns(frame=pl.lit(name))).to_pandas()

    def _whole(self, name: str) -> pl.DataFrame:
        """The declared columns, and one for each `meta.where`."""
        if name not in self._wholes:
            rows, schema = self._given[name], frames.schema(self._gate, name)
            if not isinstance(rows, pl.DataFrame):
                rows = pl.DataFrame(
                    {column: [fact[column] for fact in rows] for column in schema}, schema, strict=False
                )
            rows = rows.select(pl.col(column).cast(kind) for column, kind in schema.items())
            for meta in (check.meta for check in self._checks):
                if meta.frame == name and meta.where:
                    rows = with_where_column(rows, meta.check, meta.where)
            self._wholes[name] = rows
        return self._wholes[name]

    def _part(self, name: str, columns: Sequence[str]) -> pd.DataFrame:
        """Some columns of a table. Great Expectations copies every column that it is given, several times."""
        rows = self._given[name]
        assert isinstance(rows, pl.DataFrame)
        for column in columns:
            if (name, column) not in self._columns:
                self._columns[name, column] = rows[column].cast(frames.TABLES[name][column]).to_pandas()
        return pd.DataFrame({column: self._columns[name, column] for column in columns}, copy=False)

    def _facts_of(self, name: str) -> list[Fact]:
        if name not in self._facts:
            given, columns = self._given[name], frames.of_gate(self._gate)[name]
            facts = given.to_dicts() if isinstance(given, pl.DataFrame) else given
            # Great Expectations skips nulls and NaN, so a fact that could not be computed would pass.
            if any((cell := fact[column]) is None or cell != cell for fact in facts for column in columns):
                raise ValueError("A gate's facts are incomplete.")
            self._facts[name] = list(facts)
        return self._facts[name]

    def _verdict(self, check: Check) -> Verdict:
        facts = self._facts_of(check.meta.frame) if check.is_of_facts else None
        try:
            return self._of_table(check) if facts is None else self._of_facts(check, facts)
        except Exception as error:
            reraise_interrupt(error)
            cause = _safe_cause(check, frames.schema(self._gate, check.meta.frame), error)
            return Verdict(check, None, f"The expectation could not be evaluated on its frame: {cause}")

    def _of_table(self, check: Check) -> Verdict:
        name, needed = check.meta.frame, check.needed_columns
        whole = self.frame(name) if needed is None else self._part(name, needed)
        rows = validation.picked(check, whole)
        if rows.empty and validation.passes_without_rows(check):
            outcome = Outcome(True, 0, 0)
        else:
            # Without the columns of any `meta.where`.
            rows = rows[list(frames.TABLES[name])] if needed is None else rows
            outcome = validation.validate(check.definition, rows, "BOOLEAN_ONLY")
        if outcome.n_unexpected:
            counted = share_in_words(outcome.n_unexpected, outcome.n_rows, "rows")
            seen = f"{name}: not as expected in {counted}."
        elif outcome.success:
            seen = _NOTHING_AMISS if len(whole) else _NOTHING
        else:
            seen = f"{name}: the rows do not meet the expectation."
        return Verdict(check, outcome, seen, [] if outcome.success else [{"subject": ""}])

    def _of_facts(self, check: Check, facts: list[Fact]) -> Verdict:
        if check.meta.where:
            facts = self._whole(check.meta.frame).to_dicts()
        if check.branches and conditions.are_comparisons(check.branches):
            rows = conditions.pick(facts, conditions.without(FRAME, check.branches))
        else:
            rows = [facts[position] for position in validation.picked(check, self.frame(check.meta.frame)).index]
        if not rows and validation.passes_without_rows(check):
            outcome = Outcome(True, 0, 0)
        else:
            known = frames.of_gate(self._gate)[check.meta.frame]
            columns = known if check.needed_columns is None else check.judged_columns
            cells = tuple((column, tuple(row[column] for row in rows)) for column in columns)
            outcome = _validate_facts(check.definition, cells)
        if outcome.success:
            alone = (each[0]["seen"] for each in (rows, facts) if len({fact["subject"] for fact in each}) == 1)
            return Verdict(check, outcome, next(alone, _NOTHING_AMISS if facts else _NOTHING))
        failed = [rows[position] for position in outcome.unexpected] or rows
        return Verdict(
            check, outcome, _in_words(failed), _failures(failed, frames.of_gate(self._gate)[check.meta.frame])
        )


@lru_cache(maxsize=128)
def _validate_facts(definition: str, cells: tuple[tuple[str, tuple[Any, ...]], ...]) -> Outcome:
    """Many facts are the same night after night, such as "no visit lacks a score", and so is their verdict."""
    columns = {name: pd.Series(values, dtype="str" if name in frames.TEXT_COLUMNS else float) for name, values in cells}
    rows = pd.DataFrame(columns)
    outcome = validation.validate(definition, rows, "BOOLEAN_ONLY")
    return outcome if outcome.success else validation.validate(definition, rows, "COMPLETE")


def _in_words(failed: list[Fact]) -> str:
    by_subject: dict[str, str] = {}
    for fact in failed:
        by_subject.setdefault(fact["subject"], fact["seen"])
    sentences = list(by_subject.values())
    rest = [f"And {len(sentences) - MOST_QUOTED} more."] if len(sentences) > MOST_QUOTED else []
    return " ".join([*sentences[:MOST_QUOTED], *rest]) or "There are no rows to judge."


def _failures(failed: list[Fact], columns: tuple[str, ...]) -> list[Fact]:
    periods = dict.fromkeys((fact["subject"], float(fact["hours"]) if "hours" in columns else None) for fact in failed)
    return [{"subject": subject} | ({} if hours is None else {"hours": hours}) for subject, hours in periods]


def _safe_cause(check: Check, schema: dict[str, pl.DataType], error: Exception) -> str:
    """An error's text may quote the rows, so it is given only if a made-up row brings it about too."""
    made_up = {
        name: ["text" if kind == pl.String else datetime(2000, 1, 1) if kind.is_temporal() else 1]
        for name, kind in schema.items()
    }
    rows = pl.DataFrame(made_up).cast(pl.Schema(schema)).to_pandas()
    try:
        validation.picked(check, rows.assign(**{FRAME: check.meta.frame, where_column(check.meta.check): True}))
        validation.validate(check.definition, rows, "BOOLEAN_ONLY")
    except Exception as again:
        return validation.cause_of(again)
    return f"a value caused a {type(error.__cause__ or error).__name__}. `edrisk gates` writes the frame to look at."
