"""What a published red flag is about, so that "Potassium 6.8 mmol/L" and "Potassium 7.1 mmol/L" are one flag."""

import math
import re

import polars as pl

from edrisk.safety.red_flags import RedFlags

_LATE = ", reported after departure"
# The forms in which `findings` words a flag: a number, a result beyond measuring, or a word.
_READING = re.compile(
    r"(?P<title>.+?)(?: [<>]?(?P<number>-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)(?P<unit> .+)?"
    r"| too (?P<side>high|low) to measure| (?P<unmeasurable>unmeasurable)|: .+)"
)


def flag_subjects(red_flag: pl.Series, red_flags: RedFlags | None = None) -> pl.Series:
    """For each text of the column `red_flag`, the list of its items, such as "Lactate" or "Potassium high".

    An item that has limits on both sides is named with its side, if `red_flags` are given.
    """
    texts = red_flag.cast(pl.String)
    distinct = texts.drop_nulls().unique().to_list()
    limits = _two_sided(red_flags) if red_flags and distinct else {}
    subjects = [[_subject(note.removesuffix(_LATE), limits) for note in text.split("; ")] for text in distinct]
    lists = pl.Series("flags", [*subjects, []], pl.List(pl.String))
    return lists.gather(
        texts.replace_strict(distinct, range(len(distinct)), default=len(distinct), return_dtype=pl.UInt32)
    )


def _two_sided(red_flags: RedFlags) -> dict[str, dict]:
    """By title: a `middle` that is within the limits at every age, the possible range, and the usual units."""
    items = (
        red_flags.limits.group_by("watched")
        .agg(pl.first("title", "standard", "lowest", "highest"), middle=(pl.max("low") + pl.min("high")) / 2)
        .filter(pl.col("middle").is_finite())
        .join(red_flags.units.group_by("watched").agg("factor", "offset"), on="watched")
    )
    return items.rows_by_key("title", named=True, unique=True)


def _subject(note: str, limits: dict[str, dict]) -> str:
    if not (reading := _READING.fullmatch(note)):
        return note
    title = reading["title"]
    if not (item := limits.get(title)):
        return title
    if not reading["number"]:
        return f"{title} {reading['side'] or ('low' if reading['unmeasurable'] else '')}".rstrip()
    values = [float(reading["number"])]
    if item["standard"] and not reading["unit"]:
        lowest = -math.inf if item["lowest"] is None else item["lowest"]
        converted = (values[0] * factor + offset for factor, offset in zip(item["factor"], item["offset"], strict=True))
        values = [value for value in converted if lowest <= value <= (item["highest"] or math.inf)]
    sides = sorted({"high" if value > item["middle"] else "low" for value in values})
    return f"{title} {' or '.join(sides)}".rstrip()
