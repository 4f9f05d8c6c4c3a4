"""What is published about each snapshot."""

from dataclasses import dataclass
from datetime import timedelta

import polars as pl

from edrisk.features.inputs import Inputs
from edrisk.runtime.threads import meanwhile
from edrisk.scoring.descriptions import describe, describe_largest
from edrisk.scoring.model import Adaptation, PortableModel
from edrisk.scoring.reasons import give_reasons, read_charts
from edrisk.settings.config import ANY_HOUR, DEPARTURE
from edrisk.settings.model_names import PUBLISHED
from edrisk.snapshots.moments import LIKE_A_LANDMARK, any_hour_reach, timed


@dataclass(frozen=True)
class Scores:
    """A `summary` row per snapshot, `risks` with a column per model, and the champion's described `contributions`."""

    summary: pl.DataFrame
    risks: pl.DataFrame
    contributions: pl.DataFrame


def is_extrapolated(landmarks: list[str]) -> pl.Expr:
    """Whether a snapshot row's moment resembles none of the landmarks that the model was trained on."""
    spans = [(mark / LIKE_A_LANDMARK, mark * LIKE_A_LANDMARK) for mark in timed(landmarks).values()]
    if ANY_HOUR in landmarks:
        spans.append((timedelta(0), any_hour_reach(landmarks)))
    hour = timedelta(hours=1)
    is_near = (pl.col("hours_since_arrival").is_between(first / hour, last / hour) for first, last in spans)
    return pl.when("has_departed").then(DEPARTURE not in landmarks).otherwise(~pl.any_horizontal(False, *is_near))


def score(inputs: Inputs, model: PortableModel, site: Adaptation, *, is_brief: bool = False) -> Scores:
    """Every model's risks, calibrated for the site, and the champion's reasons. Bands and notes are not added here.

    If it `is_brief`, only the largest contributions are listed one by one. The risks and reasons are the same.
    """
    snapshots, scorer = inputs.snapshots, model.calibrated_for(site)
    # The models predict and explain mostly outside Python's lock, and the words are made within it.
    with meanwhile(lambda: scorer.contributions(inputs)) as explained:
        charts, risks = read_charts(inputs, model, site.profile), scorer.risks(inputs)
        contributions = explained()
    listing = describe_largest if is_brief else describe
    with meanwhile(lambda: listing(contributions, inputs, charts.described, charts.names)) as described:
        reasons = give_reasons(contributions, charts)
        contributions = described()
    measured = snapshots.values.filter(pl.col("item").is_in(list(model.items))).group_by("snapshot").len("n_measured")
    missing = scorer.recipe.screen.transform(snapshots).select(pl.sum_horizontal(pl.all().is_null())).to_series()
    absent = pl.lit(None, pl.Float64)
    summary = (
        snapshots.rows.select(
            "snapshot",
            "visit_id",
            risk=risks[scorer.champion],
            **{f"risk_{name}": risks.get_column(name, default=absent) for name in PUBLISHED},
            fuzzy_level=inputs.fuzzy.level,
            n_imputed=missing.cast(pl.Int32),
            is_extrapolated=is_extrapolated(site.landmarks) | site.is_provisional,
        )
        .join(reasons, on="snapshot", how="left")
        .join(charts.grave, on="snapshot", how="left")
        .join(measured, on="snapshot", how="left")
        .with_columns(pl.col("n_measured").fill_null(0).cast(pl.Int32))
    )
    return Scores(summary, risks, contributions)
