from datetime import timedelta

import numpy as np
import pytest
from scipy import stats

from edrisk.core.small_counts import share_in_words
from edrisk.gates.arrivals import arrival_facts, expected_arrivals, learn_arrivals, rhythm_facts
from edrisk.gates.facts import chance_of_at_most, rate
from edrisk.gates.placeholders import likeliest
from edrisk.gates.scope import Stretch
from tests.demo_site import LAST_NIGHT

DAY = Stretch(LAST_NIGHT - timedelta(days=1), LAST_NIGHT)
BY_HOUR = np.array([6, 5, 4, 4, 4, 4, 5, 7, 11, 14, 15, 15, 14, 13, 13, 13, 13, 13, 14, 14, 13, 12, 10, 8]) / 244


def arrivals(a_day, days, random, later=0):
    """Hours before LAST_NIGHT."""
    ago = np.arange(days * 24)
    counts = random.poisson(a_day * BY_HOUR[(LAST_NIGHT.hour - 1 - ago - later) % 24])
    return np.repeat(ago, counts) + random.random(counts.sum())


def usual_arrivals(a_day, random):
    return learn_arrivals(arrivals(a_day, 364, random), Stretch(LAST_NIGHT - timedelta(days=364), LAST_NIGHT))


def test_chances_are_those_of_their_laws():
    assert chance_of_at_most(2, 8, 1.6) == pytest.approx(stats.binom.cdf(2, 10, 0.8))
    assert chance_of_at_most(2, 8, 8) == pytest.approx(stats.poisson.cdf(2, 8), rel=1e-3)
    assert chance_of_at_most(2, 8, 16) == pytest.approx(stats.nbinom.cdf(2, 8, 0.5))
    assert rate("x", 7, 10, 0.2, "odd")["chance"] == pytest.approx(stats.binom.sf(6, 10, 0.2))


@pytest.mark.parametrize(
    ("count", "total", "words"),
    [
        (0, 71, "none of the visits"),
        (3, 40, "fewer than 10 visits"),
        (37, 40, "most of 40 visits"),
        (20, 40, "20 of 40 visits"),
        (40, 40, "all of 40 visits"),
    ],
)
def test_no_small_count_can_be_worked_out(count, total, words):
    assert share_in_words(count, total) == words


def test_an_empty_night_is_unlikely_only_where_patients_usually_come():
    random = np.random.default_rng(0)
    rural, town = usual_arrivals(3, random), usual_arrivals(15, random)
    assert expected_arrivals(town, DAY, 24) == pytest.approx(15, rel=0.1)
    assert arrival_facts(np.array([]), rural, DAY, silence=24)[0]["chance"] > 0.01
    assert arrival_facts(np.array([]), rural, DAY, silence=120)[0]["chance"] < 1e-4
    assert arrival_facts(np.array([]), town, DAY, silence=24)[0]["chance"] < 1e-4


def test_a_shifted_day_is_told_from_an_ordinary_one_and_from_an_accident():
    random = np.random.default_rng(0)
    usual = usual_arrivals(200, random)
    [shifted] = rhythm_facts(arrivals(200, 1, random, later=8), usual, DAY)
    assert (shifted["shift_hours"], shifted["chance"] < 1e-6, shifted["fit"] > 0.001) == (8, True, True)
    [accident] = rhythm_facts(np.append(arrivals(200, 1, random), np.full(150, 22.5)), usual, DAY)
    assert accident["fit"] < 0.001
    assert min(rhythm_facts(arrivals(200, 1, random), usual, DAY)[0]["chance"] for _ in range(100)) > 1e-4


def test_an_item_that_is_usually_at_its_detection_limit_may_well_be_constant():
    assert likeliest(list(range(11))) == pytest.approx(0.2)
    assert likeliest([0.01] * 9 + [0.05, 2]) == pytest.approx(0.9)
    assert likeliest([1] * 11) == 1
