"""What a site's source holds, and what cleaning made of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.clean.emptiness import why_empty
from edrisk.clean.rules import Rules
from edrisk.core.resources import read_sql
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.runtime import engine
from edrisk.schemas.source import TABLES
from edrisk.snapshots import build
from edrisk.values.item_keys import key_part
from edrisk.workspace import artifacts
from edrisk.workspace.run import Run
from edrisk.workspace.training_data import landmarks_of, read_conventions

# Each costs a pass over all synonyms, and nobody reviews more.
MOST_TERMS_TO_MATCH = 5_000


@dataclass(frozen=True)
class Extracted:
    """The staged source's tables, how well they join, and the optional tables and columns that it lacks."""

    tables: pl.DataFrame
    joins: pl.DataFrame
    absent_columns: list[str]


@dataclass(frozen=True)
class Cleaned:
    """What cleaning and the landmarks made of a site's rows.

    `rejects`, `events`, `items`, `labels`, `terms` and `synonyms` hold ids or source text, which may be one patient's.
    """

    tables: pl.DataFrame
    emptiness: str | None
    visits: dict[str, int]
    longest_stay: timedelta
    left_out: dict[str, int]
    rejects: pl.DataFrame
    items: pl.DataFrame
    labels: pl.DataFrame
    months: pl.DataFrame
    phrases: pl.DataFrame
    events: pl.DataFrame
    terms: pl.DataFrame
    synonyms: pl.DataFrame
    landmarks: pl.DataFrame
    indicators: pl.DataFrame
    fuzzy_level_share: float


@contextmanager
def _views(run: Run, site: str, name: str) -> Iterator[DuckDBPyConnection]:
    with artifacts.STAGED.connect(run, site) as db:
        engine.set_variables(db, as_of=run.plan.as_of, zone=run.settings.timezone_of(site))
        db.execute(read_sql("check/macros"))
        db.execute(read_sql(f"check/{name}"))
        yield db


def extracted(run: Run, site: str) -> Extracted:
    """Survey the staged source. Call it before cleaning, so that these facts stand even if that refuses the rows."""
    with _views(run, site, "extracted") as db:
        supplied = {f"{table}.{column}" for table, column in db.sql("FROM supplied").fetchall()}
        if supplied & (either := {"emg_visit.age", "emg_visit.birth_date"}):
            supplied |= either
        tables = db.sql("FROM check_tables").pl()
        optional = [f"{name}.{column}" for name in tables["source_table"] for column in TABLES[name].optional]
        absent = [name for name in TABLES if name not in tables["source_table"]]
        absent += [name for name in optional if name not in supplied]
        return Extracted(tables, db.sql("FROM check_joins").pl(), absent)


def cleaned(run: Run, site: str, source: Extracted, rules: Rules) -> Cleaned:
    """Survey the clean tables. Call it after the stage `landmarks`."""
    with _views(run, site, "cleaned") as db:
        names = ("used", "visits", "left_out", "rejects", "items", "months", "phrases", "events", "terms", "landmarks")
        found = {name: db.sql(f"FROM check_{name}").pl() for name in names}
        labels = db.sql("FROM labels").pl()
        emptiness = why_empty(db, run.plan.as_of, run.settings.timezone_of(site))
    longest_stay = read_conventions(run, site).longest_stay
    assert longest_stay
    indicators, fuzzy_level_share = _fuzzy_coverage(run, site)
    in_order = pl.Series("landmark", run.settings.training.landmarks).to_frame()
    return Cleaned(
        tables=_accounts(source.tables, found["used"], found["rejects"]),
        emptiness=emptiness,
        visits=found["visits"].row(0, named=True),
        longest_stay=longest_stay,
        left_out=dict.fromkeys(run.settings.sources[site].leave_out, 0) | dict(found["left_out"].rows()),
        rejects=found["rejects"],
        items=_with_standing(found["items"], rules),
        labels=labels,
        months=found["months"],
        phrases=found["phrases"],
        events=found["events"],
        terms=found["terms"],
        synonyms=_likely_synonyms(found["terms"], rules),
        landmarks=in_order.join(found["landmarks"], on="landmark", maintain_order="left"),
        indicators=indicators,
        fuzzy_level_share=fuzzy_level_share,
    )


def _with_standing(items: pl.DataFrame, rules: Rules) -> pl.DataFrame:
    """Add `is_plain`. An item that each laboratory reports in units of its own has none to convert to."""
    entries = rules.items.entries
    in_any_unit = key_part(pl.col("item"), "stem").is_in(
        [key for key in entries if entries[key].has_words and not entries[key].unit]
    )
    return items.with_columns(
        status=pl.when(in_any_unit, status="unit not converted").then(pl.lit("listed")).otherwise("status"),
        is_plain=pl.col("item").is_in([*entries, *rules.items.venous_twins]),
    )


def _accounts(tables: pl.DataFrame, used: pl.DataFrame, rejects: pl.DataFrame) -> pl.DataFrame:
    set_aside = rejects.filter(~pl.col("is_row_kept")).group_by("source_table").len("n_set_aside")
    for counts in (used, set_aside):
        tables = tables.join(counts, on="source_table", how="left", maintain_order="left")
    tables = tables.with_columns(pl.col("n_used", "n_set_aside").cast(pl.Int64).fill_null(0))
    return tables.with_columns(n_unexplained=pl.col("n_rows") - pl.sum_horizontal("n_used", "n_set_aside", "n_later"))


def _likely_synonyms(terms: pl.DataFrame, rules: Rules) -> pl.DataFrame:
    unlisted = terms.filter(status="unlisted").head(MOST_TERMS_TO_MATCH).select(synonym="term", n_visits="n_visits")
    schema = pl.Schema({"synonym": pl.String, "term": pl.String, "similarity": pl.Float64})
    alike = pl.DataFrame(rules.terms.suggest(unlisted["synonym"].to_list()), schema, orient="row")
    return unlisted.join(alike, on="synonym", maintain_order="left").select(*schema, "n_visits")


def _fuzzy_coverage(run: Run, site: str) -> tuple[pl.DataFrame, float]:
    """The share of visits in whose last snapshot each indicator is known, and the share that have a level."""
    last, evaluator = landmarks_of(run, [site]).latest(), FuzzyEvaluator.load(run.rules)
    known, with_level, visits = [], 0, max(len(last), 1)
    with artifacts.STAGED.connect(run, site) as db:
        build.choose_rows(db, last.rows)
        for batch in build.in_batches(db, site):
            result = evaluator.evaluate(batch.rows, batch.values, batch.terms)
            known.append(result.is_known.sum(axis=0))
            with_level += result.level.count()
    coverage = pl.DataFrame({"indicator": result.indicators, "n_visits": sum(known)})
    return coverage.with_columns(known_share=pl.col("n_visits") / visits), with_level / visits
