import polars as pl
import pytest

from edrisk.core.errors import EdriskError
from edrisk.models.folds import patient_folds
from edrisk.settings.config import Training
from edrisk.training.split import PARTS, assign_parts, split
from tests.snapshots.timeline import Timeline, random_timeline


@pytest.mark.parametrize("seed", range(3))
def test_periods_follow_each_other_and_a_patient_stays_in_their_latest(seed, tmp_path):
    snapshots = random_timeline(seed).snapshots(tmp_path)
    rows = snapshots.rows.with_columns(assign_parts(snapshots, Training()))
    train, validation, test = (rows.filter(part=name) for name in PARTS)

    assert train["arrived_at"].max() < validation["arrived_at"].min()
    assert validation["arrived_at"].max() < test["arrived_at"].min()
    assert rows.drop_nulls("part").group_by("patient_id").agg(pl.col("part").n_unique())["part"].max() == 1
    assert rows.filter(pl.col("arrived_at") >= test["arrived_at"].min())["part"].null_count() == 0
    removed = rows.filter(pl.col("part").is_null())
    assert len(removed) > 0
    for patient, arrived in removed["patient_id", "arrived_at"].rows():
        assert rows.filter(pl.col("part").is_not_null(), patient_id=patient)["arrived_at"].min() > arrived

    folds = rows.with_columns(fold=patient_folds(snapshots.patients, snapshots.labels, 5, seed))
    assert folds.group_by("patient_id").agg(pl.col("fold").n_unique())["fold"].max() == 1
    assert folds.filter("has_event")["fold"].n_unique() == 5


@pytest.mark.parametrize(("visits", "cause"), [(0, "nothing to train on"), (10, "too few events.*0 in train")])
def test_what_a_full_model_lacks_is_named(visits, cause, tmp_path):
    world = Timeline()
    for number in range(visits):
        world.visit(f"V{number}", arrived=number, departed=number + 5)
    with pytest.raises(EdriskError, match=cause):
        split(world.snapshots(tmp_path), Training())
