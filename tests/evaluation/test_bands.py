from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from edrisk.evaluation.bands import Budget, band_cuts, recalibrated
from edrisk.models.calibration import Calibrator, to_risk
from edrisk.settings.config import BandCuts, Bands

RISKS = np.random.default_rng(0).beta(1, 20, 1_000)


def hourly(*risks, flagged=()):
    """Each array has one hour's risk of every visit."""
    start = datetime(2026, 1, 1, tzinfo=UTC)
    hours = (
        pl.DataFrame({"visit_id": np.arange(len(own)), "risk": own, "as_of": start + timedelta(hours=hour)})
        for hour, own in enumerate(risks)
    )
    return pl.concat(hours).with_columns(site=pl.lit("main"), has_red_flag=pl.col("visit_id").is_in(list(flagged)))


def cuts_of(scores, **bands):
    return band_cuts(Budget(Bands(**bands), 100, timedelta(hours=1)), scores)


def reaching(cuts, risks=RISKS):
    return [(risks >= cut).sum() for _, cut in cuts]


def test_bands_spend_their_budget_and_ties_never_overspend_it():
    assert reaching(cuts_of(hourly(RISKS))[0]) == [200, 50, 10]
    tied = np.repeat([0.01, 0.3], [900, 100])
    assert reaching(cuts_of(hourly(tied))[0], tied) == [100, 0, 0]
    fixed = BandCuts(moderate=0.1, high=0.2, very_high=0.4)
    assert cuts_of(hourly(RISKS), thresholds=fixed)[0] == fixed


def test_scoring_more_often_alerts_on_no_more_visits():
    hours = [np.random.default_rng(seed).permutation(RISKS) + seed * 1e-5 for seed in range(12)]
    assert reaching(cuts_of(hourly(*hours))[0], np.max(hours, axis=0)) == [200, 50, 10]


def test_alerts_a_day_count_episodes_and_red_flags():
    """The 1,000 visits are ten days' worth."""
    assert reaching(cuts_of(hourly(RISKS, RISKS, RISKS), alerts_a_day=3)[0]) == [200, 30, 6]
    assert reaching(cuts_of(hourly(RISKS, RISKS / 100, RISKS), alerts_a_day=3)[0])[1] == 15
    cuts, warnings = cuts_of(hourly(RISKS, flagged=RISKS.argsort()[:10]), alerts_a_day=3)
    assert (reaching(cuts)[1], warnings) == (20, [])
    assert reaching(cuts_of(hourly(RISKS), alerts_a_day=500)[0])[1] == 400


def test_red_flags_that_spend_the_budget_do_not_silence_the_model():
    cuts, (warning,) = cuts_of(hourly(RISKS, flagged=RISKS.argsort()[:100]), alerts_a_day=4)
    assert reaching(cuts)[1] == 10
    assert "about 10 alerts a day" in warning


def test_bands_keep_their_shares_under_a_new_calibrator():
    random = np.random.default_rng(0)
    scores, chance = random.normal(-3, 1.5, 1_000), random.random(1_000)
    before, after = (Calibrator().fit(scores, chance < to_risk(truth)) for truth in (scores, 0.7 * scores + 1))
    cuts = recalibrated(cuts_of(hourly(to_risk(before.transform(scores))))[0], before, after)
    assert reaching(cuts, to_risk(after.transform(scores))) == pytest.approx([200, 50, 10], abs=1)
