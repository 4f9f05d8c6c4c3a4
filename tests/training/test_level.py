from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit

from edrisk.core.errors import EdriskError
from edrisk.evaluation.bands import Budget
from edrisk.evaluation.provisional import provisional_cuts
from edrisk.settings.config import BandCuts, Bands
from edrisk.snapshots.frames import Snapshots
from edrisk.training.level import Level, assumed_rate, estimate_level
from edrisk.training.split import masks_of, shortage

# Findings that make the assumed risk 2%.
FINDINGS = np.full(5, logit(0.02) - logit(0.001))


def cuts_of(bands, risks, level):
    scores = pl.DataFrame({"site": "main", "visit_id": range(len(risks)), "risk": risks})
    return provisional_cuts(Budget(bands, 10, timedelta(hours=1)), scores, level)


def history(patients, cases):
    ids = pl.int_range(patients, eager=True)
    return Snapshots.of_rows(
        pl.DataFrame({"patient_id": ids.cast(str), "visit_id": ids.cast(str), "has_event": ids < cases})
    )


@pytest.mark.parametrize(
    ("patients", "cases", "mean_risk", "is_guess"),
    [
        (200, 0, 0.02, True),
        (20_000, 0, 0.02, True),
        (20_000, 1, expit((logit(0.001) + logit(0.02)) / 2), True),
        (300, 3, expit(0.75 * logit(0.01) + 0.25 * logit(0.02)), False),
        (240, 24, expit(0.96 * logit(0.1) + 0.04 * logit(0.02)), False),
    ],
)
def test_events_move_the_level_and_their_absence_does_not(patients, cases, mean_risk, is_guess):
    assert estimate_level(history(patients, cases), assumed_rate(FINDINGS)) == Level(pytest.approx(mean_risk), is_guess)


def test_two_dying_patients_in_a_short_history_do_not_raise_the_bands():
    risks = np.append(np.full(18, 0.01), [0.99, 0.999])
    cuts = cuts_of(Bands(), risks, Level(0.1, is_guess=False))
    assert cuts.model_dump() == pytest.approx({"moderate": 0.01, "high": 0.2, "very_high": 0.5}, rel=1e-4)


@pytest.mark.parametrize(("is_guess", "high"), [(False, 0.1), (True, 0.0095)])
def test_fixed_thresholds_cannot_empty_the_bands_of_a_guessed_level(is_guess, high):
    bands = Bands(thresholds=BandCuts(moderate=0.02, high=0.1, very_high=0.3))
    cuts = cuts_of(bands, np.arange(1, 101) / 10_000, Level(0.005, is_guess))
    assert cuts.high == pytest.approx(high, rel=1e-4)


def test_events_in_one_period_are_a_shortage_and_events_in_nearly_everyone_an_error():
    masks = masks_of(pl.Series(["train"] * 60 + ["validation"] * 20 + ["test"] * 20))
    assert "40 in train, 0 in validation, 0 in test" in shortage(history(100, 40), masks)
    for cases in (80, 100):
        with pytest.raises(EdriskError, match="too few patients without an event"):
            shortage(history(100, cases), masks)
