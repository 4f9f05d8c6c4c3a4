"""What was charted under the watched items, whether or not a model can use it."""

import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.clean.meanings import DecimalMarks, interpret
from edrisk.clean.rules import Rules
from edrisk.core.resources import read_sql
from edrisk.runtime.engine import lookups
from edrisk.safety.red_flags import ADULT, RedFlags
from edrisk.settings.config import Site
from edrisk.values.consciousness import consciousness_level
from edrisk.values.results import NO_RESULT, SPOILED, TOO_HIGH, TOO_LOW, UNIT_CONFLICT, UNMEASURABLE, WITHDRAWN

_SPELLING = "source_table, label, specimen, unit, text"
FINDINGS = [UNMEASURABLE, TOO_LOW, TOO_HIGH]
# No result here, but there is one: "see comment", or a stand-in such as 9999999 for a result in words.
_HELD_ELSEWHERE = r"(?i)\bsee\b|见|9999"
_PROBLEMS = {
    "impossible value": "is impossible",
    UNIT_CONFLICT: "has two different units",
    SPOILED: "failed or was spoiled",
}


def collect_entries(
    db: DuckDBPyConnection, red_flags: RedFlags, rules: Rules, cleaned_by: Rules, site: Site, marks: DecimalMarks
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
        parts.append(interpret(spellings, rules, site, marks)[0])
    lookups(db, watched_spellings=_watched(pl.concat(parts, how="vertical_relaxed"), red_flags, rules))
    db.execute(read_sql("safety/entries"))


def _watched(meanings: pl.DataFrame, red_flags: RedFlags, rules: Rules) -> pl.DataFrame:
    """`watched` is the item whose limits apply, and `problem` says why an entry gives neither number nor level."""
    limits = red_flags.limits.filter(band=ADULT).select("watched", has_words=pl.col("words").list.len() > 0)
    # An item's key is "stem (specimen) [unit]", with the last two only where they set it apart.
    series, reason, kind = pl.col("series"), pl.col("reason"), pl.col("no_result_kind")
    specimen = series.str.extract(r" \((.*)\)$")
    # An unlisted specimen is most often the laboratory's word for a tube of blood.
    may_be_blood = ~specimen.str.split(", ").list.eval(pl.element().is_in(rules.items.specimens)).list.any()
    category = pl.col("category")
    word = pl.when("has_words").then(consciousness_level(category)).when(category.is_in(FINDINGS)).then(category)
    # Cleaning lets no word stand for a number in blood but one that is a result, such as a drug's "negative".
    is_read = word.is_not_null() | ((pl.col("number").is_not_null() | pl.col("is_numeric")) & ~pl.col("has_words"))
    return (
        meanings.filter("is_known")
        .with_columns(series=pl.col("item").str.replace(r" \[.*\]$", ""))
        .with_columns(watched=pl.when(may_be_blood).then(series.str.replace(r" \(.*\)$", "")).otherwise(series))
        .join(limits, on="watched")
        .filter(reason.ne_missing(NO_RESULT) | kind.is_not_null() | pl.col("text").str.contains(_HELD_ELSEWHERE))
        .select(
            *("source_table", "label", "specimen", "unit", "text", "written_unit"),
            *("item", "series", "watched", "name", "number", "bound"),
            meaning=pl.int_range(pl.len(), dtype=pl.Int32),
            word=word,
            is_withdrawal=kind.eq_missing(WITHDRAWN),
            problem=pl.when(reason.is_not_null() | ~is_read).then(
                pl.coalesce(kind, reason).replace_strict(_PROBLEMS, default="could not be read")
            ),
        )
    )


def latest_entries(db: DuckDBPyConnection, looks: pl.DataFrame) -> pl.DataFrame:
    """For each `look` at a `visit`, its newest entries among those taken by `taken_by` and known by `known_by`."""
    lookups(db, looks=looks.select("look", "visit", "taken_by", "known_by"))
    return db.sql(f"FROM ({read_sql('safety/latest')}\n) JOIN entry_meanings USING (meaning)").pl()
