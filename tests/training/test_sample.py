from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from edrisk.settings.config import Training
from edrisk.snapshots.frames import Snapshots
from edrisk.training.fit import _at_ratios
from edrisk.training.sample import draw
from edrisk.training.split import PARTS, assign_parts


def history(prevalence, visits=100_000):
    random = np.random.default_rng(0)
    rows = pl.DataFrame(
        {
            "snapshot": np.arange(visits),
            "site": "main",
            "visit_id": np.arange(visits).astype(str),
            "patient_id": random.integers(5 * visits, size=visits).astype(str),
            "has_event": random.random(visits) < prevalence,
        }
    )
    rows = rows.with_columns(arrived_at=datetime(2020, 1, 1, tzinfo=UTC) + pl.col("snapshot") * timedelta(minutes=9))
    snapshots = Snapshots.of_rows(rows)
    return snapshots, assign_parts(snapshots, Training())


def test_a_history_that_fits_is_taken_whole():
    snapshots, parts = history(0.01)
    sample = draw(snapshots, parts, room=60_000, seed=0)
    assert all(np.array_equal(getattr(sample, name), parts.eq_missing(name)) for name in PARTS)
    assert sample.refit.all()
    assert not sample.more_refit.any()


@pytest.mark.parametrize("prevalence", [0.004, 0.04, 0.2])
def test_periods_keep_their_prevalence_and_rare_events_are_all_learned_from(prevalence):
    snapshots, parts = history(prevalence)
    sample, y = draw(snapshots, parts, room=10_000, seed=0), snapshots.labels
    for name in PARTS:
        drawn = getattr(sample, name)
        assert drawn.sum() == pytest.approx(10_000, rel=0.05)
        assert y[drawn].mean() == pytest.approx(prevalence, abs=4 * np.sqrt(prevalence / 10_000))
        assert set(parts.filter(drawn)) == {name}
    assert y[sample.more_refit].all()
    assert not (sample.more_refit & sample.refit).any()
    assert set(parts.filter(sample.more_train)) <= {"train"}

    learned, refitted = y[sample.train | sample.more_train], y[sample.refit | sample.more_refit]
    if prevalence == 0.004:
        assert refitted.sum() == y.sum()
    else:
        assert learned.mean() == pytest.approx(max(prevalence, 1 / 13), rel=0.1)
    # Both are enriched alike, or the first fit's calibrators would not hold for the refit.
    in_train = y[parts.eq_missing("train").to_numpy()]
    assert refitted.mean() / y.mean() == pytest.approx(learned.mean() / in_train.mean(), rel=0.1)


def test_a_refit_keeps_its_ratio_when_the_controls_fall_short():
    y = np.arange(130) < 30
    samples = _at_ratios(np.random.default_rng(0).normal(size=(130, 3)), y.astype(int), [2, 5], seed=0)
    counts = {ratio: (y[rows].sum(), (~y[rows]).sum()) for ratio, rows in samples.items()}
    assert counts == {2: (30, 60), 5: (20, 100)}
