"""Who the model was built and tested on, and what was made of their data on the way to it."""

from collections.abc import Mapping
from typing import Any

import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.evaluation.performance import AGE_BANDS, NOT_RECORDED, age_band, sizes
from edrisk.features.recipe import Recipe
from edrisk.features.screen import FEWEST_VISITS
from edrisk.snapshots.frames import Snapshots

_BASELINE_ITEMS = (
    *("heart rate", "systolic pressure", "respiratory rate", "oxygen saturation", "temperature"),
    *("creatinine", "lactate", "potassium"),
)
N_LOADINGS = 4
_VISIT = ["site", "visit_id"]


def site_flow(db: DuckDBPyConnection) -> dict[str, Any]:
    """From the source's visits to those that gave a snapshot. Each lost visit counts under its first reason."""
    fates = db.sql(
        """SELECT coalesce(fate, 'no landmark'), count(*) FROM visits LEFT JOIN (
            SELECT visit, CASE WHEN bool_or(dropped_for IS NULL) THEN 'kept'
                ELSE first(dropped_for ORDER BY moment, dropped_for) END AS fate
            FROM candidates GROUP BY visit) USING (visit) GROUP BY 1 ORDER BY 1"""
    )
    return {"visits": {"kept": 0} | dict(fates.fetchall())}


def periods(by_period: Mapping[str, Snapshots], whole: Mapping[str, pl.DataFrame]) -> list[dict[str, Any]]:
    """Each period's first and last arrival, and its counts. `whole` has the rows that it was sampled from."""
    return [
        {"name": name, "first": period.rows["arrived_at"].min(), "last": period.rows["arrived_at"].max()}
        | {"n_visits": period.rows.n_unique(_VISIT), "n_whole": whole[name].n_unique(_VISIT)}
        | sizes(period.labels, period.patients)
        for name, period in by_period.items()
    ]


def baseline(by_period: Mapping[str, Snapshots]) -> list[dict[str, Any]]:
    """A column for each period's visits with and without an event, described at their last snapshot."""
    columns = []
    levels = pl.concat(each.rows["triage_level"] for each in by_period.values()).drop_nulls().floor().unique().sort()
    for name, period in by_period.items():
        by_visit = period.rows.with_columns(pl.col("has_event").any().over(_VISIT))
        values = period.values.filter(pl.col("item").is_in(_BASELINE_ITEMS))
        last = Snapshots(by_visit, values, period.terms).latest()
        for has_event in (False, True):
            side = last.rows.filter(has_event=has_event)
            measured = last.values.join(side, on="snapshot", how="semi")
            triage = pl.format("level {}", pl.col("triage_level").cast(pl.Int64))
            columns.append(
                {
                    "period": name,
                    "has_event": has_event,
                    "n_visits": len(side),
                    "age": _quartiles(side["age"]),
                    "groups": {
                        "sex": _tally(side, pl.col("sex"), ("F", "M")),
                        "age": _tally(side, age_band(), tuple(AGE_BANDS)),
                        "triage": _tally(side, triage, tuple(f"level {level:.0f}" for level in levels)),
                    },
                    "results": {item: _quartiles(measured.filter(item=item)["number"]) for item in _BASELINE_ITEMS},
                }
            )
    return columns


def _tally(visits: pl.DataFrame, group: pl.Expr, names: tuple[str, ...]) -> dict[str, int]:
    found = dict(visits.group_by(group.fill_null(NOT_RECORDED)).len().rows())
    return {name: found.get(name, 0) for name in (*names, NOT_RECORDED)}


def _quartiles(values: pl.Series) -> list[float | None] | None:
    """The median first. Among a few values each of these is somebody's own, so they are not kept."""
    return [values.quantile(q, "linear") for q in (0.5, 0.25, 0.75)] if values.count() >= FEWEST_VISITS else None


def preparation(recipe: Recipe, train: Snapshots, spellings: pl.DataFrame) -> dict[str, Any]:
    """The screen, the imputers and the diagnoses, as fitted on the training period."""
    last = Snapshots.of_rows(train.rows).latest().rows
    n_visits, n_cases = len(last), last["has_event"].sum()
    variables = (
        recipe.screen.variables_.join(recipe.imputer.quality_, on="variable", how="left")
        .with_columns(n_known=((1 - pl.col("missing_share")) * n_visits).round().cast(pl.Int64))
        .sort("missing_share", "variable")
    )
    reducer = recipe.reducer
    merged = spellings.group_by("term").agg(pl.col("n_texts").sum(), pl.col("is_known").any())
    terms = reducer.terms_.join(merged, on="term", how="left").select(
        "term",
        "n_texts",
        "is_known",
        n_cases=(pl.col("share_of_cases") * n_cases).round().cast(pl.Int64),
        n_controls=(pl.col("share_of_controls") * (n_visits - n_cases)).round().cast(pl.Int64),
    )
    names = reducer.terms_["term"].to_list()
    return {
        "n_visits": n_visits,
        "n_cases": n_cases,
        "n_variables": len(variables),
        "variables": variables.filter(pl.col("variable").is_not_null(), pl.col("n_known") >= FEWEST_VISITS)
        .select("variable", "n_known", "is_kept", "metric", "score", "method")
        .to_dicts(),
        "n_terms": len(merged),
        "n_terms_known": merged["is_known"].sum(),
        "terms": terms.sort("n_cases", "term", descending=[True, False]).to_dicts(),
        "components": [
            {"explained": share, "loadings": [(names[n], row[n]) for n in (-abs(row)).argsort()[:N_LOADINGS]]}
            for share, row in zip(reducer.explained_, reducer.components_, strict=True)
        ],
    }
