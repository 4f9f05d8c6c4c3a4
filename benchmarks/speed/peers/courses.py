"""Whole snapshots in lazy Polars: each item's course, the terms and the rows, from clean tables in Parquet."""

from pathlib import Path

import polars as pl

MOMENT, NUMBER, HOUR, ARRIVAL = map(pl.col, ("moment", "number", "hour", "arrived_at"))
IS_KNOWN = pl.col("known_at") <= MOMENT


def in_polars(folder: Path) -> list[pl.DataFrame]:
    """The rows, values and terms."""
    moments, visits, events, results, terms = (
        pl.scan_parquet(folder / f"{name}.parquet") for name in ("moments", "visits", "events", "measurements", "terms")
    )
    plans = [_rows(moments, visits, events), _values(moments, results), _terms(moments, visits, terms)]
    return pl.collect_all(plans, engine="streaming")


def _hours(span: pl.Expr) -> pl.Expr:
    return span.dt.total_microseconds() / 3.6e9


def _values(moments: pl.LazyFrame, results: pl.LazyFrame) -> pl.LazyFrame:
    """Masking before the grouping leaves plain reductions, which the streaming engine does by itself."""
    return (
        results.with_columns(pl.col("item", "bound", "category").cast(pl.Categorical))
        .join(moments, on="visit")
        .filter(IS_KNOWN, (pl.col("replaced_at") > MOMENT).fill_null(True))
        .with_columns(hour=_hours(pl.col("taken_at") - MOMENT))
        .with_columns(
            number_hour=pl.when(NUMBER.is_not_null()).then(HOUR),
            category_hour=pl.when(pl.col("category").is_not_null()).then(HOUR),
            mean_6h=pl.when(HOUR >= -6).then(NUMBER),
            mean_24h=pl.when(HOUR >= -24).then(NUMBER),
        )
        .group_by("snapshot", "item")
        .agg(
            pl.col("number", "bound").max_by("number_hour"),
            pl.col("category").max_by("category_hour"),
            pl.mean("mean_6h", "mean_24h"),
            first=NUMBER.min_by("number_hour"),
            lowest=NUMBER.min(),
            highest=NUMBER.max(),
            mean=NUMBER.mean(),
            spread=NUMBER.std(),
            slope=pl.cov("number", "number_hour") / pl.var("number_hour"),
            count=pl.len().cast(pl.Float32),
            hours_since=-HOUR.max(),
        )
        .with_columns(pl.col("mean", "spread", "slope", "mean_6h", "mean_24h").round(9))
        .cast({pl.Float64: pl.Float32})
    )


def _rows(moments: pl.LazyFrame, visits: pl.LazyFrame, events: pl.LazyFrame) -> pl.LazyFrame:
    stays = visits.select("visit", "patient", "arrived_at")
    past = (
        stays.join(stays.select("patient", before="arrived_at"), on="patient")
        .filter(pl.col("before").is_between(ARRIVAL - pl.duration(days=365), ARRIVAL, closed="left"))
        .group_by("visit")
        .agg(visits_past_year=pl.len(), days_since_visit=_hours((ARRIVAL - pl.col("before")).min()) / 24)
    )
    rescued = (
        stays.join(events.filter(~pl.col("is_death")), on="patient")
        .filter(pl.col("occurred_at") < ARRIVAL)
        .group_by("visit")
        .agg(pl.min("known_at"))
    )
    return (
        moments.join(visits, on="visit")
        .join(past, on="visit", how="left")
        .join(rescued, on="visit", how="left")
        .select(
            *("snapshot", "visit_id", "patient_id", "arrived_at", "landmark", "moment", "has_event", "event_at"),
            *("departed_at", "age", "sex", pl.col("days_since_visit").cast(pl.Float32)),
            hours_since_arrival=_hours(MOMENT - ARRIVAL).cast(pl.Float32),
            has_departed=pl.col("landmark") == "departure",
            triage_level=pl.when(pl.col("triaged_at") <= MOMENT).then("triage_level").cast(pl.Float32),
            visits_past_year=pl.col("visits_past_year").fill_null(0).cast(pl.Float32),
            has_past_event=IS_KNOWN.fill_null(False),
        )
    )


def _terms(moments: pl.LazyFrame, visits: pl.LazyFrame, terms: pl.LazyFrame) -> pl.LazyFrame:
    stays = visits.select("visit", "patient", "arrived_at")
    illnesses = terms.filter(pl.col("kind").is_in(["diagnosis", "history"])).join(stays, on="visit")
    earlier = (
        moments.join(stays, on="visit")
        .join(illnesses.select("patient", "term", "known_at", since="arrived_at"), on="patient")
        .filter(pl.col("since") < ARRIVAL, IS_KNOWN)
        .select("snapshot", kind=pl.lit("history"), term="term")
    )
    own = moments.join(terms, on="visit").filter(IS_KNOWN).select("snapshot", "kind", "term")
    return pl.concat([own, earlier]).unique()
