"""Which of a table's columns hold a lab or a vital sign. A column that may tell the outcome is never one of them."""

import re
from typing import Literal

import polars as pl

from edrisk.drafting.samples import Sample
from edrisk.extract.headers import header_key, split_unit
from edrisk.values.labels import words_of
from edrisk.values.vocabulary import Vocabulary

Layout = Literal["labs", "observations"]

_AT_THE_BEDSIDE = re.compile(
    r"heart rate|respiratory rate|(?:systolic|diastolic|mean arterial|central venous) pressure|temperature"
    r"|gcs.*|consciousness|pain score|supplemental oxygen|fio2|end-tidal.*|urine output|weight|height|bmi"
    r"|ejection fraction|lv end-diastolic diameter|stenosis .*|qtc|qrs duration|oxygen (?:saturation|device|flow)"
)
_BEDSIDE_UNIT = re.compile(r"(?i)mm ?hg|° ?[cf]|deg ?[cf]|bpm|(?:beats|breaths|次)? ?/ ?(?:min|分钟?)")
_LAB_UNIT = re.compile(r"(?i).*/ ?(?:(?:100 ?)?(?:mc|[dmμu])?l|mm\^?3|[hl]pf?)(?: ?(?:feu|ddu))?|fl|pg")
# A summary of the stay, a value from its end, or a treatment for those who collapsed.
_HINDSIGHT = re.compile(
    r"\b(?:discharge|final|last|latest|peak|nadir|max|maximum|min|minimum|worst|highest|lowest|average|median|delta"
    r"|change|repeat(?:ed)?|recheck|second|2nd|post|after|follow|icu|ward|day|days|death|died|mortality|outcome|arrest|cpr|rosc"
    r"|dose|infusion|given|bolus|administered|vent\w*(?<!ventricular))\b"
    r"|出 ?院|末 ?次|最 ?[高低差大小后终]|峰 ?值|复 ?查|术 ?后|死|转 ?归|抢 ?救|呼 ?吸 ?机|第"
)
_OF_THE_INTUBATED = ("peep", "tidal volume")
_LONGEST_NAME_WORDS = 12


def resolved_keys(labels: list[tuple[str, str | None]], vocabulary: Vocabulary) -> list[str | None]:
    """The listed item that each label and unit stand for, if any."""
    frame = pl.DataFrame(labels, {"label": pl.String, "unit": pl.String}, orient="row")
    return vocabulary.resolve(frame.with_columns(specimen=pl.lit(None, pl.String)))["key"].to_list()


def is_bedside(key: str) -> bool:
    """Whether a listed item is charted, and not reported by a laboratory."""
    return bool(_AT_THE_BEDSIDE.fullmatch(key))


def has_numbers(sample: Sample, header: str) -> bool:
    """Whether most of the column's filled cells start with a number. A column with none may come to."""
    values = sample.values(header).head(2_000)
    return values.str.contains(r"^[<>≤≥=+-]* ?[.,]?\d").sum() * 2 >= len(values)


def layout_of(sample: Sample, header: str, vocabulary: Vocabulary, *, is_visit_table: bool) -> Layout | None:
    """Where the column belongs, or None unless it is plainly a measurement."""
    label, unit = split_unit(header)
    words = words_of(re.sub(r"(?<=[a-z])(?=[A-Z][a-z]{2})", " ", label))
    # Of two columns with one name, nothing says which is the urine's.
    is_repeated = sum(header_key(other.rstrip("'")) == header_key(header.rstrip("'")) for other in sample.cells) > 1
    if is_repeated or _HINDSIGHT.search(" ".join(words)):
        return None
    [key] = resolved_keys([(label, unit)], vocabulary)
    if key in _OF_THE_INTUBATED:
        return None
    if key and not vocabulary.entries[key].is_numeric:
        # On the visit's row, "heart failure" may have been coded after the patient left.
        return (
            "observations"
            if is_bedside(key)
            else "labs"
            if not is_visit_table and _is_finding(sample, header)
            else None
        )
    # Filled with ones and zeros, CA is more likely a cardiac arrest than calcium.
    if not unit and len(values := sample.values(header)) and values.is_in(["0", "1", "0.0", "1.0"]).all():
        return None
    if not (has_numbers(sample, header) or (key and not is_visit_table)):
        return None
    if key:
        return "observations" if is_bedside(key) else "labs"
    if not unit or _qualifies_an_item(words, vocabulary):
        return None
    return "observations" if _BEDSIDE_UNIT.fullmatch(unit) else "labs" if _LAB_UNIT.fullmatch(unit) else None


def _is_finding(sample: Sample, header: str) -> bool:
    """Whether the cells read like a laboratory's words, and not like a ticked box."""
    return bool(sample.values(header).head(2_000).str.contains(r"(?i)^(?:neg|pos|non.?reac|trace|阴性|阳性)|\+$").any())


def _qualifies_an_item(words: list[str], vocabulary: Vocabulary) -> bool:
    """As "Lactate 24 h later" does. What the other words mean, only the site knows."""
    words = words[:_LONGEST_NAME_WORDS]
    parts = [" ".join(words[start:end]) for end in range(len(words) + 1) for start in range(end)]
    return any(resolved_keys([(part, None) for part in parts], vocabulary))


def is_per_visit(sample: Sample, header: str, visit_id: str) -> bool:
    """Whether the column has one value on all of a visit's rows, so that the rows' own times are not its time."""
    value = pl.col("value")
    visits = (
        pl.DataFrame({"visit": sample.cells[visit_id], "value": sample.cells[header]})
        .filter(value.is_in(sample.values(header).unique().implode()).any().over("visit"))
        .group_by("visit")
        .agg(pl.len(), is_constant=value.n_unique() == 1)
        .filter(pl.col("len") > 1)
    )
    return len(visits) >= 3 and visits["is_constant"].sum() >= 0.95 * len(visits)
