"""A risk's band, after the rules that stand above the model."""

import polars as pl

from edrisk.settings.config import BandCuts, Bands

# On a very sick cohort, an alert budget alone would call a one-in-three risk low.
HIGHEST_LOW_RISK = 0.05


def in_force(cuts: BandCuts, settings: Bands) -> BandCuts:
    """A model's cuts, with `low` ending at 5% at the latest, or where the site's own thresholds end it."""
    ceiling = settings.thresholds.moderate if settings.thresholds else HIGHEST_LOW_RISK
    return cuts.model_copy(update={"moderate": min(cuts.moderate, ceiling)})


def risk_band(cuts: BandCuts) -> pl.Expr:
    """From the columns `risk`, `red_flag` and `data_warning`."""
    risk = pl.col("risk")
    return (
        pl.when(risk >= cuts.very_high)
        .then(pl.lit("very_high"))
        .when((risk >= cuts.high) | pl.col("red_flag").is_not_null())
        .then(pl.lit("high"))
        .when(risk >= cuts.moderate)
        .then(pl.lit("moderate"))
        .when(risk.is_not_null() & pl.col("data_warning").is_null())
        .then(pl.lit("low"))
    )
