"""Makes a variable of each column: a number, a category, the age or the sex."""

import re
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from edrisk.clean.rules import Rules
from edrisk.core import resources
from edrisk.core.errors import EdriskError
from edrisk.core.small_counts import count
from edrisk.extract.files import name_key
from edrisk.features.screen import FEWEST_VISITS, MOST_CATEGORIES
from edrisk.values.people import read_age, read_sex

Role = Literal["number", "category", "age", "sex", "terms", "text"]

# Up to this many different whole numbers, all of them small, are taken for codes.
MOST_CODES, LARGEST_CODE = 9, 99
OTHER = "(other)"
BETWEEN_TERMS = "\n"
_SAMPLED_TEXTS = 200
_AGE = re.compile(r"(?:patient)?(?:age(?:at[a-z]+)?(?:in)?(?:y|yrs?|years?)?|alter|年龄岁?)")
_SEX = re.compile(r"(?:patient)?(?:sex|gender|geschlecht|性别)(?:(?:[0-9]|m|f|male|female)){0,4}")
_STATED_CODE = re.compile(r"\b(?:(male|female|m|f) ?[=:] ?([0-9])|([0-9]) ?[=:] ?(male|female|m|f))\b")
_MOSTLY = 0.8
# Beyond this it is no measurement, and the models, which use 32 bits, would overflow.
_LARGEST_NUMBER = 1e18


@dataclass(frozen=True)
class Variable:
    """A column as the models see it, with notes for the report.

    `values` are Float64 for a number or the age, and text otherwise. The role `text` has too many values to learn from.
    The role `terms` is clinical text, as its sorted terms with `BETWEEN_TERMS` between.
    """

    name: str
    role: Role
    values: pl.Series
    notes: list[str] = field(default_factory=list)


def is_age(name: str) -> bool:
    """Whether a column's name says that it holds the age."""
    return bool(_AGE.fullmatch(name_key(name[:100])))


def is_sex(name: str) -> bool:
    """Whether a column's name says that it holds the sex."""
    return bool(_SEX.fullmatch(name_key(name[:100])))


def as_variables(name: str, cells: pl.DataFrame, wanted: Role | None) -> list[Variable]:
    """One variable, or two for a column such as a blood pressure of 120/80."""
    numbers, labels = cells["number"], cells["label"]
    is_numeric = 2 * numbers.count() >= labels.count() > 0
    if wanted == "number" and not is_numeric:
        raise EdriskError(f"--numeric: most values of {name!r} are not numbers.")
    if wanted is None and not is_numeric and _is_clinical_text(cells):
        return [as_terms(name, cells)]
    if wanted == "category" or not is_numeric or (wanted is None and _are_codes(cells)):
        return [_category(name, labels, is_forced=wanted == "category")]
    return as_numbers(name, cells)


def as_numbers(name: str, cells: pl.DataFrame) -> list[Variable]:
    """The column's numbers, and its second numbers if most cells have two. Raises EdriskError for mixed units."""
    numbers, labels = cells["number"], cells["label"]
    if cells["unit"].drop_nulls().n_unique() > 1:
        raise EdriskError(f"The column {name!r} has numbers in several units. Convert them to one, or --ignore it.")
    numbers = numbers.set((numbers.abs() > _LARGEST_NUMBER).fill_null(False), None)
    notes = _unread(name, labels, numbers, "numbers")
    if 2 * cells["second_number"].count() > numbers.count():
        return [
            Variable(name, "number", numbers, notes),
            Variable(f"{name} (second)", "number", cells["second_number"]),
        ]
    return [Variable(name, "number", numbers, notes)]


def _is_clinical_text(cells: pl.DataFrame) -> bool:
    """Whether the column has too many wordings to be a category, and the term rules know a third of its cells."""
    if cells["label"].drop_nulls().n_unique() <= MOST_CATEGORIES:
        return False
    texts = cells.filter(pl.col("label").is_not_null())["text"]
    texts = texts.gather_every(len(texts) // _SAMPLED_TEXTS + 1)
    known = Rules.load(resources.RULES).terms.split(texts.unique()).filter("is_known")["text"]
    return 3 * texts.is_in(known.implode()).sum() >= len(texts)


def as_terms(name: str, cells: pl.DataFrame) -> Variable:
    """The conditions that each cell affirms, read as a warehouse's diagnoses are."""
    texts = cells.select(text=pl.when(pl.col("label").is_not_null()).then("text"))
    found = Rules.load(resources.RULES).terms.split(texts["text"].drop_nulls().unique()).filter(~pl.col("is_denied"))
    lists = found.group_by("text").agg(pl.col("term").sort().str.join(BETWEEN_TERMS))
    terms = texts.join(lists, on="text", how="left", maintain_order="left")["term"]
    note = f"“{name}” is clinical text: the models see its terms, without what it denies or what states an event."
    return Variable(name, "terms", terms.fill_null("").set(texts["text"].is_null(), None), [note])


def _are_codes(cells: pl.DataFrame) -> bool:
    numbers = cells["number"].drop_nulls()
    is_code = (numbers == numbers.round()) & (numbers.abs() <= LARGEST_CODE)
    return cells["label"].drop_nulls().n_unique() <= MOST_CODES and is_code.all()


def _category(name: str, labels: pl.Series, is_forced: bool) -> Variable:
    """The rare values become one, where the screen would otherwise take them for missing."""
    counts = labels.drop_nulls().value_counts(name="n").sort("n", "label", descending=[True, False])
    common = counts.filter(pl.col("n") >= FEWEST_VISITS)
    kept = common.head(MOST_CATEGORIES - (len(counts) > MOST_CATEGORIES))
    if len(counts) > MOST_CATEGORIES and 4 * kept["n"].sum() < labels.count() and not is_forced:
        return Variable(name, "text", labels)
    merged = labels.set(~labels.is_in(kept["label"].implode()).fill_null(True), OTHER)
    notes = [f"“{name}” has {len(counts):,} values; all but the {len(kept)} commonest count as one."]
    return Variable(name, "category", merged, notes if len(common) > len(kept) else [])


def as_age(name: str, cells: pl.DataFrame) -> Variable | None:
    """The column as ages; None where its values are not years, but days, bands, or codes for bands."""
    texts = cells.select(text=pl.when(pl.col("label").is_not_null()).then("text"))
    ages = texts.join(read_age(texts["text"]), on="text", how="left", maintain_order="left")["age"]
    if ages.count() < _MOSTLY * cells["label"].count() or ages.drop_nulls().n_unique() <= MOST_CODES:
        return None
    return Variable(name, "age", ages, _unread(name, cells["label"], ages, "possible ages"))


def as_sex(name: str, cells: pl.DataFrame) -> Variable | None:
    """The column as F and M; None for codes that its name does not explain, as "Gender (male=1)" does."""
    labels = cells["label"]
    codes = {a or b: (c or d)[0].upper() for c, a, b, d in _STATED_CODE.findall(name[:100].lower())}
    others = set(labels.drop_nulls()) - set(codes)
    if len(codes) == len(others) == 1:
        codes[others.pop()] = "F" if "M" in codes.values() else "M"
    if not codes and cells["number"].count():
        return None
    found = read_sex(labels, codes).select("sex", label="text")
    sexes = labels.to_frame().join(found, on="label", how="left", maintain_order="left")["sex"]
    if sexes.count() < _MOSTLY * labels.count():
        return None
    return Variable(name, "sex", sexes, _unread(name, labels, sexes, "female or male"))


def _unread(name: str, labels: pl.Series, values: pl.Series, what: str) -> list[str]:
    lost = labels.count() - values.count()
    return [f"“{name}” has {count(lost)} cells that are not {what}. They count as missing."] if lost else []
