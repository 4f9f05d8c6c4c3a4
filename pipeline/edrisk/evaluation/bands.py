"""Cuts the bands so that they keep within the site's budget of alerts."""

from bisect import bisect_right
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import polars as pl
from scipy.special import expit, logit

from edrisk.evaluation.alerts import IS_FLAGGED, VISIT, Trigger, episodes
from edrisk.models.calibration import Calibrator, to_risk
from edrisk.settings.config import BandCuts, Bands

# However many alerts a day a small site allows, most of its patients are not `high`.
MOST_ALERTED = 0.4
# Red flags cannot be rationed. Where they alone spend the budget, the model still gets this share of it.
MODELS_SHARE = 0.25


@dataclass(frozen=True)
class Budget:
    """The settings' `bands`, with what turns alerts a day into visits: a site's mean arrivals, and when one settles."""

    bands: Bands
    visits_a_day: float
    settle: timedelta


def band_cuts(budget: Budget, scores: pl.DataFrame) -> tuple[BandCuts, list[str]]:
    """The settings' fixed thresholds, or else cuts that keep these scores within the budget; and any warning.

    `scores` have `site`, `visit_id`, `as_of`, `risk` and `has_red_flag`. A visit counts once, by its highest risk, so
    scoring more often does not alert on more patients.
    """
    bands = budget.bands
    if bands.thresholds:
        return bands.thresholds, []
    peaks = np.sort(scores.group_by(VISIT).agg(pl.max("risk"))["risk"].to_numpy())[::-1]
    shares = bands.alert_budget
    if not bands.alerts_a_day:
        return cuts_by_share(shares, peaks), []
    high, warnings = _share_alerted(budget, bands.alerts_a_day, scores, peaks)
    very_high = high * shares.very_high / shares.high
    return cuts_by_share(
        BandCuts(moderate=max(shares.moderate, 2 * high), high=high, very_high=very_high), peaks
    ), warnings


def cuts_by_share(shares: BandCuts, risks: np.ndarray) -> BandCuts:
    """The cuts that at most these shares of the risks reach."""
    falling = np.sort(risks)[::-1]
    return BandCuts(**{band: _above(falling[int(share * len(risks))]) for band, share in shares})


def _above(risk: float) -> float:
    """A cut lies just above the highest risk that its budget cannot take, so that ties never overspend it."""
    return float(expit(logit(risk) + 1e-6))


def _share_alerted(budget: Budget, a_day: float, scores: pl.DataFrame, peaks: np.ndarray) -> tuple[float, list[str]]:
    """The largest share of visits at `high` whose episodes, with those of the red flags, come to `a_day`."""

    def alerts_a_day(n_visits: int) -> float:
        cut = _above(peaks[n_visits])
        alerted = episodes(scores, Trigger(IS_FLAGGED | (pl.col("risk") >= cut), cut), budget.settle)
        return alerted["episode"].n_unique() / len(peaks) * budget.visits_a_day

    of_flags, warnings = alerts_a_day(0), []
    if of_flags > (1 - MODELS_SHARE) * a_day:
        allowed = of_flags + MODELS_SHARE * a_day
        warnings.append(
            f"Red flags alone raise about {of_flags:.2g} alerts a day, so bands.alerts_a_day = {a_day:g} cannot be "
            f"kept. The bands are cut for about {allowed:.2g}, so that the model can still warn of something."
        )
        a_day = allowed
    n_visits = bisect_right(range(int(MOST_ALERTED * len(peaks)) + 1), a_day, key=alerts_a_day) - 1
    return (n_visits + 0.5) / len(peaks), warnings


def recalibrated(cuts: BandCuts, before: Calibrator, after: Calibrator) -> BandCuts:
    """The same raw scores as risks under another calibrator, so that each band keeps its share."""
    scores = (logit([cut for _, cut in cuts]) - before.intercept_) / before.slope_
    return BandCuts(**dict(zip(BandCuts.model_fields, to_risk(after.transform(scores)).tolist(), strict=True)))
