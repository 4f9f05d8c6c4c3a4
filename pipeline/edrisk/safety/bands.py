"""A risk's band, after the rules that stand above the model."""

import polars as pl

from edrisk.settings.config import BandCuts, Bands

# On a very sick cohort, an alert budget alone would call a one-in-three risk low.
HIGHEST_LOW_RISK = 0.05


def in_force(cuts: BandCuts, settings: Bands) -> BandCuts:
    """A model's cuts, with `low` ending at 5% at the latest, or where the site's own thresholds end it."""
    ceiling = settings.thresholds.moderate if settings.thresholds else HIGHEST_LOW_RISK
    return cuts.model_copy(update={"moderate": min(cuts.moderate, ceiling)})


def by_risk(risk: pl.Expr, cuts: BandCuts) -> pl.Expr:
    """The highest band whose cut the risk reaches, or `low`. Null for a null risk."""
    reached = (pl.when(risk >= cut).then(pl.lit(name)) for name, cut in reversed(list(cuts)))
    return pl.coalesce(*reached, pl.when(risk.is_not_null()).then(pl.lit("low")))


def risk_band(cuts: BandCuts) -> pl.Expr:
    """The published band, from the columns `risk`, `red_flag` and `data_warning`.

    With a red flag it is at least `high`, even without a risk. With a warning, `low` becomes null.
    """
    band = by_risk(pl.col("risk"), cuts)
    return (
        pl.when(pl.col("red_flag").is_not_null() & band.ne_missing("very_high"))
        .then(pl.lit("high"))
        .when((band != "low") | pl.col("data_warning").is_null())
        .then(band)
    )
