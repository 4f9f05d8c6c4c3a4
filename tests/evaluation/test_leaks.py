import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from edrisk.evaluation import leaks
from tests.evaluation.cohorts import snapshots_of

Y = np.arange(2_000) < 100
ROWS = np.arange(2_000)
NOISE = np.random.default_rng(0).normal(size=2_000)


def item(numbers, rows=ROWS):
    return pl.DataFrame({"snapshot": rows, "item": "marker", "number": numbers[rows]})


def term(rows):
    return pl.DataFrame({"snapshot": rows, "kind": "diagnosis", "term": "ward 9"})


@pytest.mark.parametrize("direction", [1, -1])
def test_a_value_that_separates_is_found_with_its_auroc(direction):
    found = leaks.find_leaks(snapshots_of(Y, item(direction * (NOISE + 3 * Y))), 0)
    assert found["subject"].to_list() == ["item:marker"]
    assert found["auroc"][0] == pytest.approx(roc_auc_score(Y, NOISE + 3 * Y), abs=1e-4)
    assert "“marker” alone nearly separates" in leaks.leak_warnings(found)[0]


def test_a_strong_but_honest_predictor_is_not():
    assert leaks.find_leaks(snapshots_of(Y, item(NOISE + 1.7 * Y), term(ROWS[60:200])), 0).is_empty()


@pytest.mark.parametrize("rows", [ROWS[:110], ROWS[100:]])
def test_being_measured_or_not_can_be_the_leak(rows):
    assert leaks.find_leaks(snapshots_of(Y, item(NOISE, rows)), 0)["auroc"][0] > 0.99


def test_a_mark_on_some_events_and_nobody_else_is_found():
    (warning,) = leaks.leak_warnings(leaks.find_leaks(snapshots_of(Y, terms=term(ROWS[:40])), 0))
    assert "“diagnosis: ward 9”" in warning
    assert "an event nearly always follows it" in warning


def test_sampling_the_controls_does_not_make_a_common_term_look_like_a_mark(monkeypatch):
    monkeypatch.setattr(leaks, "MOST_PATIENTS_A_SIDE", 100)
    assert leaks.find_leaks(snapshots_of(Y, terms=term(ROWS[30:160])), 0).is_empty()


def test_a_leak_at_one_landmark_is_found():
    is_late = ROWS % 5 == 0
    snapshots = snapshots_of(Y, item(NOISE + 9 * Y * is_late), landmark=np.where(is_late, "departure", "2h"))
    assert leaks.find_leaks(snapshots, 0)["landmark"].to_list() == ["departure"]


def test_a_leak_that_began_after_the_training_period_is_found_once():
    clean, leaky = snapshots_of(Y, item(NOISE)), snapshots_of(Y, item(NOISE + 9 * Y))

    def found(train, validation, test):
        return leaks.leaks_in_periods({"train": train, "validation": validation, "test": test}, 0)["subject"].to_list()

    assert found(clean, clean, clean) == []
    assert found(clean, clean, leaky) == found(leaky, leaky, leaky) == ["item:marker"]
