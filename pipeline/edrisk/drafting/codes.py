"""What the codes of sex and the words of an outcome likely mean. These are the only values that a draft quotes."""

import re
from functools import cache
from typing import NamedTuple

import polars as pl

from edrisk.core import resources
from edrisk.core.small_counts import FEWEST_SHOWN
from edrisk.drafting import names
from edrisk.drafting.samples import Sample
from edrisk.extract.event_columns import outcome_key, outcome_keys
from edrisk.text.events import EventRules
from edrisk.values.people import read_sex

_MOST_CODES, _LONGEST_CODE = 30, 30
_CODE = re.compile(r"\d\d?")
_YES, _NO = r"1|y|yes|true|t|是|有", r"0|n|no|false|f|否|无"
_PLAIN_DEATH = re.compile(r"death|dead|died|deceased|expired|nonsurvivor|non-survivor|死亡")
# These are matched without spaces.
_ALIVE = re.compile(
    r"alive|living|surviv(?:ed|or|al)|(?:discharged?(?:to)?)?home|discharged?|(?:admit(?:ted)?|admission|transfer(?:red)?)"
    r"(?:to)?(?:ward|icu|hospital|observation|theatre|otherhospital)?|ward|icu|inpatient|observation|(?:left)?ama|lwbs"
    r"|eloped|leftwithoutbeingseen|leftagainstmedicaladvice|recovered|improved|cured"
    r"|存活|生存|未死亡|治愈|好转|未愈|回家|离院|出院|(?:非?医嘱|自动|自行)[离出]院|(?:收?入|收?住|转)院|转科|留观|转?入?icu"
)


class Outcomes(NamedTuple):
    """A column's words, by what they likely mean. A rare word that no rule knows is in none: it may name somebody."""

    deaths: list[str]
    others: list[str]
    unclear: list[str]


def sex_codes(sample: Sample, header: str) -> dict[str, str]:
    """The likely meaning of each numeric code, or nothing if the column is in words."""
    codes = {code for code in outcome_keys(sample.values(header).unique()) if _CODE.fullmatch(code)}
    if not codes or len(codes) > 5:
        return {}
    explained = names.legend(header)
    sexes = dict(read_sex(pl.Series(list(explained.values()), dtype=pl.String), {}).select("text", "sex").rows())
    if explained and {"F", "M"} <= set(sexes.values()):
        meanings = {code: sexes[word] or "unknown" for code, word in explained.items()}
    elif "2" in codes or ("0" not in codes and not names.mentions("male$", header)):
        # ISO 5218, which China's GB/T 2261.1 follows.
        meanings = {"1": "M", "2": "F"}
    else:
        meanings = {"0": "M", "1": "F"} if names.mentions("female$", header) else {"0": "F", "1": "M"}
    return dict(sorted((dict.fromkeys(codes, "unknown") | meanings).items()))


def outcomes(sample: Sample, header: str, role: str, visit_id: str) -> Outcomes:
    """Sort the words of a column that is `has_died`, `has_survived` or any `outcome`."""
    counts = (
        pl.DataFrame({"word": sample.cells[header], "visit": sample.cells[visit_id]})
        .filter(pl.col("word").is_in(sample.values(header).unique().implode()))
        .group_by(key=outcome_key(pl.col("word")))
        .agg(pl.min("word"), pl.n_unique("visit"))
        .filter(pl.col("word").str.len_chars() <= _LONGEST_CODE)
        .sort("visit", "key", descending=[True, False])
        .head(_MOST_CODES)
    )
    explained, found = names.legend(header), Outcomes([], [], [])
    for key, word, visits in counts.rows():
        meaning = explained.get(key, key).lower()
        is_yes, is_no = re.fullmatch(_YES, meaning), re.fullmatch(_NO, meaning)
        may_be_shown = visits >= FEWEST_SHOWN or _CODE.fullmatch(key)
        if role != "outcome" and (is_yes or is_no) and (explained or "2" not in counts["key"]):
            (found.deaths if bool(is_yes) == (role == "has_died") else found.others).append(word)
        elif _ALIVE.fullmatch(meaning):
            found.others.append(word)
        elif _PLAIN_DEATH.fullmatch(meaning) or (may_be_shown and _is_death(explained.get(key, word))):
            found.deaths.append(word)
        elif may_be_shown:
            found.unclear.append(word)
    return found


@cache
def _event_rules() -> EventRules:
    return EventRules.load(resources.RULES)


def _is_death(word: str) -> bool:
    return not _CODE.fullmatch(word) and "death" in _event_rules().classify(pl.Series([f"Outcome: {word}"]))["kind"]
