"""What was charted under the watched items, whether or not a model can use it."""

import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.clean.conventions import Conventions
from edrisk.clean.meanings import interpret
from edrisk.clean.rules import Rules
from edrisk.clean.urine_sediments import set_sediments_apart
from edrisk.clean.urine_strips import BLOOD_OR_URINE, set_urine_apart
from edrisk.core.resources import read_sql
from edrisk.runtime.engine import lookups
from edrisk.safety.red_flags import ADULT, RedFlags
from edrisk.settings.config import Site
from edrisk.values.consciousness import consciousness_level
from edrisk.values.item_keys import NO_UNIT, key_part, without_unit
from edrisk.values.labels import is_of_a_gas
from edrisk.values.results import NO_RESULT, SPOILED, TOO_HIGH, TOO_LOW, UNIT_CONFLICT, UNMEASURABLE, WITHDRAWN

_SPELLING = "source_table, label, specimen, unit, text"
FINDINGS = [UNMEASURABLE, TOO_LOW, TOO_HIGH]
# "<90" may well be far below a limit of 83.
LEAVES_LIMIT_OPEN = (pl.col("bound").eq_missing("<") & pl.col("low").is_finite()) | (
    pl.col("bound").eq_missing(">") & pl.col("high").is_finite()
)
# No blanks: "see comment", Epic's 9999999 for a result in words, and a monitor's ---/--- for a failed attempt.
_HELD_ELSEWHERE = r"(?i)\bsee\b|见|9999|\?|- ?/ ?-"
_NOT_BLOOD = r"urin|catch|stream|cath|fluid|drain|aspirate|dialys|gastric|sputum|swab|尿|便|痰|[^血]液|引流"
_PROBLEMS = {
    "impossible value": "is impossible",
    UNIT_CONFLICT: "has two different units",
    BLOOD_OR_URINE: "may be of blood or of urine",
    SPOILED: "failed or was spoiled",
}


def collect_entries(
    db: DuckDBPyConnection, red_flags: RedFlags, rules: Rules, cleaned_by: Rules, site: Site, conventions: Conventions
) -> None:
    """Create `entries` and `entry_meanings`, in the connection that has just cleaned the rows.

    `rules` are the workspace's, which may know labels and units that the model's, `cleaned_by`, do not.
    """
    db.execute(read_sql("safety/charted"))
    is_shared = rules.items is cleaned_by.items
    parts = [db.sql("FROM meanings").pl()] if is_shared else []
    rows = f"(FROM charted WHERE is_undated) ANTI JOIN meanings USING ({_SPELLING})" if is_shared else "charted"
    spellings = db.sql(f"SELECT {_SPELLING}, count(*) AS n_rows FROM {rows} GROUP BY ALL").pl()
    if len(spellings) or not parts:
        meanings = interpret(spellings, rules, site, conventions.decimal_marks)[0]
        meanings = set_urine_apart(meanings, rules.items, conventions.urine_strips)[0]
        parts.append(set_sediments_apart(meanings, conventions.urine_sediments)[0])
    lookups(db, watched_spellings=_watched(pl.concat(parts, how="vertical_relaxed"), red_flags, rules))
    db.execute(read_sql("safety/entries"))


def _watched(meanings: pl.DataFrame, red_flags: RedFlags, rules: Rules) -> pl.DataFrame:
    """The meanings of the watched items. `problem` says why one gives neither a number nor a level.

    An entry ends an earlier one of its own `weight` or less: 2 for a plain value, 1 for one that may mean something
    else, and 0 for a problem.
    """
    limits = red_flags.limits.filter(band=ADULT).select("watched", "title", "low", "high", "words")
    reason, kind, category, unit = map(pl.col, ("reason", "no_result_kind", "category", "written_unit"))
    has_words, number = pl.col("words").list.len() > 0, pl.col("number")
    word = pl.when(has_words).then(consciousness_level(category)).when(category.is_in(FINDINGS)).then(category)
    # Cleaning lets no word stand for a number in blood but one that is a result, such as a drug's "negative".
    is_read = pl.col("word").is_not_null() | ((number.is_not_null() | pl.col("is_numeric")) & ~has_words)
    has_odd_unit = pl.col("own_unit") != NO_UNIT
    listed_units = [
        text for text in meanings["written_unit"].drop_nulls().unique() if rules.values.units.is_listed(text)
    ]
    problem = pl.coalesce(
        pl.when(reason.is_not_null() | ~is_read).then(
            pl.coalesce(kind, reason).replace_strict(_PROBLEMS, default="could not be read")
        ),
        pl.when(has_odd_unit & unit.is_in(listed_units)).then(pl.lit("is in the unit of something else")),
    )
    is_doubtful = has_odd_unit | pl.col("is_unlisted_specimen") | LEAVES_LIMIT_OPEN
    weight = pl.when(pl.col("problem").is_not_null()).then(0).when(is_doubtful).then(1).otherwise(2)
    return (
        _with_watched_item(meanings.filter("is_known"), rules, set(limits["watched"]))
        .join(limits, on="watched")
        .filter(reason.ne_missing(NO_RESULT) | kind.is_not_null() | pl.col("text").str.contains(_HELD_ELSEWHERE))
        .with_columns(word=word)
        .with_columns(problem=problem)
        .select(
            *_SPELLING.split(", "),
            *("written_unit", "item", "watched", "number", "bound"),
            meaning=pl.int_range(pl.len(), dtype=pl.Int32),
            word="word",
            is_withdrawal=kind.eq_missing(WITHDRAWN),
            problem="problem",
            weight=weight,
        )
    )


def _with_watched_item(meanings: pl.DataFrame, rules: Rules, with_limits: set[str]) -> pl.DataFrame:
    """Add `watched`, the item whose limits would apply, and `own_unit`, that which sets the item apart."""
    key = pl.col("item")
    specimen = key_part(key, "specimen")
    is_listed = specimen.str.split(", ").list.eval(pl.element().is_in(rules.items.specimens)).list.any()
    # An unlisted specimen is most often the laboratory's word for a tube of blood.
    is_unlisted = (~is_listed & ~specimen.str.contains(_NOT_BLOOD)).fill_null(False)
    stem = pl.when(is_unlisted).then(key_part(key, "stem")).otherwise(without_unit(key))
    stem = stem.replace({twin: item for twin, item in rules.items.venous_twins.items() if twin not in with_limits})
    items = (
        meanings.select(key.unique())
        .with_columns(watched=stem, is_unlisted_specimen=is_unlisted, own_unit=key_part(key, "unit").fill_null(NO_UNIT))
        .filter(pl.col("own_unit") != "/hpf")
    )
    # The rules of release 0.1.0 have no `in_a_gas`, and take a gas analyser's calcium for the total.
    named = meanings.filter(key.str.starts_with("calcium")).select("label", "specimen").unique()
    gases = named.with_columns(is_gas=pl.Series([is_of_a_gas(*each) for each in named.rows()], dtype=pl.Boolean))
    is_ionised = (pl.col("watched") == "calcium") & pl.col("is_gas")
    return (
        meanings.join(items, on="item", maintain_order="left")
        .join(gases, on=["label", "specimen"], how="left", nulls_equal=True, maintain_order="left")
        .with_columns(watched=pl.when(is_ionised).then(pl.lit("ionised calcium")).otherwise("watched"))
    )


def latest_entries(db: DuckDBPyConnection, looks: pl.DataFrame) -> pl.DataFrame:
    """For each `look` at a `visit`, its newest entries among those taken by `taken_by` and known by `known_by`."""
    lookups(db, looks=looks.select("look", "visit", "taken_by", "known_by"))
    return db.sql(f"FROM ({read_sql('safety/latest')}\n) JOIN entry_meanings USING (meaning)").pl()
