"""Finds the columns and values that would make a study's figures wrong: ids, hindsight and placeholders."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import stats

from edrisk.core.small_counts import FEWEST_SHOWN
from edrisk.evaluation.leaks import SUSPECT_AUROC, SUSPECT_PPV
from edrisk.features.screen import MOST_CATEGORIES
from edrisk.models.auroc import auroc
from edrisk.study.flat.columns import BETWEEN_TERMS, Variable
from edrisk.values.labels import words_of

# A true measurement can be this telling, so only one that is all but never wrong is left out.
DETERMINING_MEASUREMENT = 0.99
WORTH_A_LOOK = 0.85
# For a column whose name also speaks of the follow-up: from where it is pointed out, and from where it is left out.
NAMED_AND_RELATED, NAMED_AND_TELLING = 0.6, 0.7
AN_ID = "it looks like an id"
# How seldom chance must give any value's rows one outcome. A true measurement's extreme often has a few such.
_BY_CHANCE, _FEWEST_AT_AN_END = 1e-4, 20
_MOST_TERMS = 100

_PATIENT = r"(?:patient|pat|pt|subject|subj|person|participant|case|record|study|unique)"
_PATIENT_ID = re.compile(
    rf"{_PATIENT} ?(?:id|no|nr|nbr|num|number|key|code|#)?|id|pid|mrn|usubjid|住院号|病案号|患者编号"
    r"|(?:hospital|hosp|nhs|chart|medical record) ?(?:no|nr|num|number)|(?:patient |full )?name|姓名"
)
_ID = re.compile(r"(?:.* )?(?:id|uid|uuid|guid|identifier)|id .*|row|no|nr|unnamed 0|.*编号|序号")
_FOLLOW_UP = re.compile(
    r"\b(?:follow ?up|futime|fu (?:time|days|months|years)|survival (?:time|days|months|years)|censor\w*"
    r"|(?:time|days|months|years) (?:to|until) (?:event|death|outcome)|(?:cause|date|time) of death)\b"
    "|随访|生存时间"
)
_AFTERWARDS = re.compile(
    r"\b(?:exit|death|died|dead|deceased|mortality|survival|survived|outcome|discharged?|length of stay|los)\b"
    "|死亡|转归"
)
# These name the follow-up, unless the rest of the name ties them to the illness or to its first care.
_SPAN = re.compile(r"(?:time|days?|weeks|months|duration|status|event)\b")
_AT_THE_START = re.compile(
    r"\b(?:onset|symptoms?|pain|fever|illness|ill|sick|disease|diabetes|smok\w+|qrs|qtc?|epilepticus|asthmaticus"
    r"|marital|of day|of week|before|scene|transport|ambulance|ems|response|wait\w*|door"
    r"|(?:to|until|of) (?:first )?(?:hospital|arrival|admission|ed|er|triage|presentation|call|doctor|physician|ecg|ct"
    r"|cpr|defib\w*|shock|balloon|needle|pci|thrombolysis|antibiotics?|surgery|treatment)(?! stay))\b"
)
_BEFOREHAND = re.compile(r"\b(?:history|family|prior|previous|past|since|score|risk|predicted)\b")
_CODE = r"^(?:\p{L}{0,12}[-_ ]?[0-9]{3,}|[0-9a-f-]{16,})$"
_NINES = (999, 9999, 99999, -99, -999, -9999)
_PLACEHOLDERS = (0, -1, -9, 99, 888, 777, *_NINES)


class Suspicion(NamedTuple):
    """What is wrong with a column, as a clause, and whether that leaves it out or only earns a warning."""

    why: str
    is_left_out: bool


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:200])
    return re.sub(r"(?<=[\u3400-\u9fff]) ", "", " ".join(words_of(spaced)))


def names_patients(name: str) -> bool:
    """Whether a column's name is that of a patient's id or name."""
    return bool(_PATIENT_ID.fullmatch(_words(name)))


def as_id(variable: Variable, labels: pl.Series, n_rows: int) -> Suspicion | None:
    """A suspicion if the column looks like an id or free text.

    `labels` are the column's cells as written. `n_rows` counts a row that was copied whole once.
    """
    name, known = variable.name, variable.values.drop_nulls()
    is_number = variable.role == "number"
    if variable.role == "terms":
        return None
    if is_number and not (known == known.round()).all():
        return None
    if (names_patients(name) or _ID.fullmatch(_words(name))) and labels.n_unique() > MOST_CATEGORIES:
        return Suspicion(AN_ID, True)
    if variable.role == "text":
        is_coded = known.str.contains(_CODE).sum() >= 0.95 * len(known)
        return Suspicion(AN_ID if is_coded else "it looks like an id, a date or free text", True)
    if not is_number:
        return None
    numbers = known.unique(maintain_order=True).to_numpy()
    if len(numbers) < max(0.95 * n_rows, 30):
        return None
    is_counting = np.ptp(numbers) <= 2 * len(numbers) or (np.diff(numbers) > 0).all()
    is_serial = numbers.min() >= 10**5 and len(np.unique(np.log10(numbers).astype(int))) == 1
    return Suspicion(AN_ID, True) if is_counting or is_serial else None


def as_hindsight(variable: Variable, y: np.ndarray, target: str) -> Suspicion | None:
    """A suspicion if the column's name, or how well it alone separates the outcome, suggests hindsight."""
    words, values = _words(variable.name), variable.values
    views = _term_marks(values) if variable.role == "terms" else [values]
    strength, holds_a_class = max(_separation(each, y) for each in views)
    alone = f"alone gives AUROC {strength:.2f}"
    is_span = _SPAN.match(words) and (not _AT_THE_START.search(words) or f" {_words(target)} " in f"{words} ")
    is_named = (is_span or _AFTERWARDS.search(words)) and not _BEFOREHAND.search(words)
    if is_follow_up(variable.name) or (is_named and strength >= NAMED_AND_TELLING):
        return Suspicion(f"by its name it is known only after the follow-up, and it {alone}", True)
    is_measurement = values.dtype.is_numeric()
    if strength >= (DETERMINING_MEASUREMENT if is_measurement else SUSPECT_AUROC):
        return Suspicion(f"it all but determines the outcome: it {alone}", True)
    if holds_a_class and strength >= WORTH_A_LOOK:
        return Suspicion(f"it reveals the outcome: one outcome's rows are all alike in it, and it {alone}", True)
    if strength >= (NAMED_AND_RELATED if is_named else WORTH_A_LOOK):
        return Suspicion(f"it {alone}", False)
    return next((Suspicion(why, False) for each in views if (why := _one_sided(each, y))), None)


def is_follow_up(name: str) -> bool:
    """Whether a column's name alone rules it out, whatever the outcomes."""
    return bool(_FOLLOW_UP.search(_words(name)))


def _term_marks(values: pl.Series) -> list[pl.Series]:
    """Whether each row has any text, any term, and each of the commonest terms."""
    lists = values.fill_null("").str.split(BETWEEN_TERMS)
    counts = lists.explode().alias("term").value_counts().sort("count", "term", descending=True)
    return [values.is_null(), *(lists.list.contains(term) for term in counts["term"].head(_MOST_TERMS))]


def _one_sided(values: pl.Series, y: np.ndarray) -> str | None:
    """A clause if a value, a gap or an end of the range all but fixes the outcome. Its AUROC may well be modest."""
    is_number = values.dtype.is_numeric()
    # That some patients never have a rare outcome is no surprise.
    for side, name in [(y == 1, "cases"), *([(y == 0, "controls")] if y.mean() > 0.5 else [])]:
        rows = pl.DataFrame({"value": values, "side": side})
        groups = rows.group_by("value").agg(n=pl.len(), alike=pl.sum("side"))
        found = groups.filter(pl.col("n") >= FEWEST_SHOWN, pl.col("alike") >= SUSPECT_PPV * pl.col("n"))
        sets = [
            ("in which it is missing" if value is None else "with one of its values", n, alike)
            for value, n, alike in found.sort("n", "value", descending=True).iter_rows()
        ]
        if is_number and len(others := values.filter(~side).drop_nulls().to_numpy()):
            ends = {"highest": int((values > others.max()).sum()), "lowest": int((values < others.min()).sum())}
            sets += [(f"with its {end} values", n, n) for end, n in ends.items() if n >= _FEWEST_AT_AN_END]
        for which, n, alike in sets:
            if stats.binom.sf(alike - 1, n, side.mean()) * len(groups) < _BY_CHANCE:
                return f"{'all' if alike == n else 'nearly all'} of the {n:,} rows {which} are {name}"
    return None


def _separation(values: pl.Series, y: np.ndarray) -> tuple[float, bool]:
    """The column's best AUROC, gaps included; and whether all cases, or all controls, share one value or a gap."""
    holds_a_class = any(values.filter(y == side).n_unique() == 1 for side in (True, False))
    if values.dtype.is_numeric():
        numbers = values.to_numpy()
        scores = [np.where(np.isnan(numbers), end, numbers) for end in (-np.inf, np.inf)]
    else:
        scores = [pl.DataFrame({"value": values, "y": y}).select(pl.mean("y").over("value")).to_series().to_numpy()]
    return max(0.5 + abs(auroc(y, each) - 0.5) for each in scores), holds_a_class


def suspected_placeholders(variable: Variable) -> list[tuple[int, int]]:
    """Each usual stand-in for "not measured" that lies far from the other values or towers over them, and its rows."""
    if variable.role not in ("number", "age"):
        return []
    numbers = variable.values.drop_nulls().to_numpy()
    others = numbers[~np.isin(numbers, _PLACEHOLDERS)]
    if len(np.unique(others)) < 5:
        return []
    low, high = np.quantile(others, [0.25, 0.75])
    found = []
    for value in _PLACEHOLDERS:
        n = int((numbers == value).sum())
        is_apart = max(others.min() - value, value - others.max()) > max(high - low, 1)
        if n and (is_apart or (value in _NINES and n >= max(0.02 * len(numbers), 5))):
            found.append((value, n))
    return found
