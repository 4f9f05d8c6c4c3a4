"""A check: an expectation as Great Expectations writes it in JSON, with what edrisk needs to know in its `meta`."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from edrisk.gates import conditions, frames
from edrisk.settings.base import Section
from edrisk.settings.config import Name

_COLUMN_ARGUMENTS = ("column", "column_A", "column_B", "column_list")


class Meta(Section):
    """A check's name and frame, and what follows if it fails. None of it is needed for the verdict."""

    check: Name
    # What a failure means, in a nurse's words, and who must act on it.
    title: str | None = Field(default=None, min_length=1, max_length=200)
    owner: str = Field(default="data engineer", min_length=1, max_length=100)
    frame: str
    # Without it, a check runs wherever its frame exists.
    only_in: Literal["nights", "training"] | None = None
    remedy: str = Field(min_length=1)
    # Such a check can be neither waived nor overridden.
    is_fixed: bool = False
    # Where the check fails and the night goes on, the sentence for `data_warning`. It may hold {subject}.
    row_warning: str | None = Field(default=None, min_length=1, max_length=200)
    # Who gets it: everyone, the rows with or without the subject, or those with only one set of it.
    warned_rows: Literal["all", "with", "without", "unrepeated"] = "all"
    # An SQL condition of release 0.1.0, which workspace/upgrade/suites.py turns into a column.
    where: str | None = None


class Check(Section):
    """An expectation. Once `suites` has read it, its row condition says in full which rows it judges."""

    type: str
    kwargs: dict[str, Any]
    severity: Literal["critical", "warning"]
    description: str = Field(min_length=1)
    notes: str | list[str] | None = None
    meta: Meta
    # The workspace's file that adds or changes it.
    own_file: Path | None = Field(default=None, exclude=True)

    @property
    def is_of_facts(self) -> bool:
        """Whether it judges facts, which may be quoted, and not patients' rows."""
        return self.meta.frame not in frames.TABLES

    @property
    def row_condition(self) -> Any:
        """Which rows it judges, as a `Condition` or in text. None for all of them."""
        return self.kwargs.get("row_condition")

    @cached_property
    def branches(self) -> conditions.Branches | None:
        """The row condition's branches, unless it is in text."""
        return None if conditions.is_text(self.row_condition) else conditions.branches(self.row_condition)

    @cached_property
    def judged_columns(self) -> list[str]:
        """The columns that it judges. An expectation of a whole table names none."""
        given = (self.kwargs[argument] for argument in _COLUMN_ARGUMENTS if argument in self.kwargs)
        return [column for each in given for column in (each if isinstance(each, list) else [each])]

    @cached_property
    def needed_columns(self) -> list[str] | None:
        """Those, and the columns that pick its rows. None where any column may matter."""
        is_of_a_column = self.type.startswith(("expect_column_", "expect_compound_", "expect_multicolumn_"))
        if (
            self.branches is None
            or (self.meta.where and not self.is_of_facts)
            or not is_of_a_column
            or self.type == "expect_column_to_exist"
        ):
            return None
        return [*self.judged_columns, *conditions.columns_of(self.branches)] if self.judged_columns else None

    @cached_property
    def definition(self) -> str:
        """What it expects of the rows that its condition picks, as a key that caches can use."""
        kwargs = {key: value for key, value in self.kwargs.items() if key not in ("row_condition", "condition_parser")}
        return json.dumps({"type": self.type, "kwargs": kwargs})
