"""A draft's sections, as lines of TOML with their comments."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field

from edrisk.drafting import names
from edrisk.drafting.samples import Sample
from edrisk.extract.files import name_key
from edrisk.schemas.source import KNOWN_FROM, TABLES
from edrisk.settings.source import UNDECIDED

_MOST_LISTED = 200


def quoted(text: str) -> str:
    """The text as a TOML string on one line, which is also safe in a comment."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def listed(texts: Iterable[str]) -> str:
    """The first of the texts, quoted and between commas, for a comment."""
    every = list(texts)
    more = len(every) - _MOST_LISTED
    return ", ".join(map(quoted, every[:_MOST_LISTED])) + (f" and {more} more" if more > 0 else "")


@dataclass
class SectionDraft:
    """One section under `tables`, for rows of `sample`. `used` are the headers that it reads or speaks of."""

    name: str
    sample: Sample
    lines: list[str] = field(default_factory=list)
    used: set[str] = field(default_factory=set)
    n_undecided: int = 0

    def guess(self, key: str, value: str, remark: str = "") -> None:
        """Add a setting whose value is in TOML already."""
        self.lines.append(f"{key} = {value}  # guess{remark and f': {remark}'}")

    def ask(self, key: str, value: str, question: str) -> None:
        """Add a setting that `check` refuses until a person has filled it in."""
        self.lines.append(f"{key} = {value}  # CHOOSE {question}")
        self.n_undecided += 1

    def column(self, ours: str, theirs: str | None, remark: str = "") -> None:
        """Rename a column, unless it has our name already or there is none."""
        if theirs:
            self.used.add(theirs)
            if theirs != ours:
                self.guess(f"columns.{ours}", quoted(theirs), remark)

    def required(self, ours: str, theirs: str | None, remark: str = "") -> None:
        """Rename a column, or ask for it."""
        if theirs:
            self.column(ours, theirs, remark)
        else:
            self.ask(f"columns.{ours}", quoted(UNDECIDED), "the column. If another table has it, join that in a select")

    def known_from(self, ours: str, first: str | None = None, remark: str = "") -> None:
        """Ask from which time the rows are known, unless a column bears our name for it."""
        sample = self.sample
        own = [header for header in sample.cells if name_key(header) == name_key(ours)]
        if own and not first:
            self.used.update(own)
            if ours == "outcome_at":
                self.lines.append(f"columns.{ours} = {quoted(own[0])}")
            return
        never = {sample.column(role) for role in ("birth_date", "death_at", "rescue_at")}
        # A column that is seldom filled is the time of something else.
        filled = sorted(sample.times, key=lambda time: -len(sample.values(time)))
        times = [header for header in filled if header not in never]
        of_visit = {sample.column("arrived_at"), sample.column("departed_at")}
        times.sort(
            key=lambda time: (time != first, not names.mentions(names.LIKELY_TIMES[ours], time), time in of_visit)
        )
        self.used.update(times[:1])
        hours = None if first or ours == "outcome_at" else sample.column("hours_after")
        if hours and self.name not in TABLES:
            self.lines.append(
                f"# If {quoted(hours)} counts the hours since arrival, use these in place of the next line:"
            )
            self.lines += ['# known_at = "arrival"', f"# columns.hours_after = {quoted(hours)}"]
        if not times and self.name not in TABLES:
            choices = '"departure"' if ours == "outcome_at" else '"arrival" or "departure"'
            self.ask("known_at", quoted(UNDECIDED), f"{KNOWN_FROM[ours]}, as this table has no times: {choices}")
            return
        candidates = listed(times) or "this table has no times, so join one in a select"
        self.ask(f"columns.{ours}", quoted(UNDECIDED), f"{KNOWN_FROM[ours]}: {candidates}{remark and f'. {remark}'}")

    def text(self) -> str:
        """The section as it stands in edrisk.toml."""
        return "\n".join([f"[sources.main.tables.{self.name}]", *self.lines, ""])
