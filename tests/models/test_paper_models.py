"""What is particular to each of the papers' models, on a flat cohort whose truth is known."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from edrisk.core import resources
from edrisk.core.errors import EdriskError
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.inputs import Inputs
from edrisk.features.prior import Prior
from edrisk.models import networks
from edrisk.models.attribution import path_contributions
from edrisk.models.embedding_ensemble import EmbeddingEnsemble
from edrisk.models.fuzzy_cnn import lasso_selection, rule_levels
from edrisk.models.fuzzy_stack import FuzzyStack, PlainStack
from edrisk.models.hybrid_vote import VOTERS, HybridVote
from edrisk.models.neighbours import NearestNeighbours
from edrisk.models.network_training import PATIENCE, fold_data
from edrisk.runtime.threads import side_by_side
from edrisk.settings.config import Training
from edrisk.training.fit import fit_inputs
from tests.evaluation.cohorts import snapshots_of

pytestmark = pytest.mark.xdist_group("every model")
EVALUATOR = FuzzyEvaluator.load(resources.RULES)


def cohort(n, seed, **columns):
    """Risk rises with `dose`, on the east ward, and at grade 2 but not at 1 or 3. About 1 in 5 is a case."""
    random = np.random.default_rng(seed)
    numbers = {"dose": random.normal(size=n), "noise": random.normal(size=n), "grade": random.integers(1, 4, n) * 1.0}
    wards = random.choice(["north", "east", "west"], n)
    y = random.random(n) < expit(-3.5 + 1.5 * numbers["dose"] + 2 * (wards == "east") + 2 * (numbers["grade"] == 2))
    values = [pl.DataFrame({"item": item, "number": each}) for item, each in numbers.items()]
    values.append(pl.DataFrame({"item": "ward", "category": wards}))
    return snapshots_of(y, pl.concat([each.with_row_index("snapshot") for each in values], how="diagonal"), **columns)


@pytest.fixture(scope="module")
def known():
    return fit_inputs(cohort(500, 0), Training(), EVALUATOR, Prior())


@pytest.fixture(scope="module")
def unseen(known):
    return Inputs.of(cohort(1_000, 1), known.recipe, EVALUATOR)


@pytest.fixture(scope="module")
def voters(known):
    fitted = side_by_side(lambda voter: voter(3).fit(known, known.snapshots.labels), list(VOTERS.values()), "Fitting")
    return dict(zip(VOTERS, fitted, strict=True))


def test_an_earlier_imputer_is_taken_over_unless_a_variable_has_come_or_gone(known):
    more = cohort(300, 2)
    fewer = replace(more, values=more.values.filter(pl.col("item") != "noise"))
    same, changed = (fit_inputs(each, Training(), EVALUATOR, Prior(), known.recipe).recipe for each in (more, fewer))
    assert same.imputer is known.recipe.imputer
    assert set(known.recipe.names_) - set(changed.names_) == {"item:noise"}


def test_path_contributions_are_the_shapley_values_of_a_function_with_pairs():
    def function(x):
        return 7 + 2 * x[:, 0] + x[:, 1] + x[:, 2] + x[:, 0] * x[:, 3]

    found = path_contributions(function, np.array([[1.0, 2, 3, 4], [0, 0, 0, 5]]), ["a", "b", "b", "c"])
    assert found.rows() == [(0, "a", 2 + 4 / 2), (0, "b", 2 + 3), (0, "c", 4 / 2)]


def test_oversampling_balances_the_fitting_rows_and_never_draws_on_the_held_ones():
    y, is_held = (np.arange(200) % 10 == 0).astype(np.int8), np.arange(200) >= 150
    matrix = (np.random.default_rng(0).random((200, 2)) + 100 * is_held[:, None]).astype(np.float32)
    data = fold_data(matrix, y, is_held, oversample=True, seed=0)
    assert np.bincount(data.fitting[1]).tolist() == [135, 135]
    assert data.fitting[0].max() < 1
    assert np.bincount(data.held[1]).tolist() == [45, 5]
    assert data.held[0].min() >= 100


def test_early_stopping_holds_out_whole_patients_and_each_of_them_once(known, monkeypatch):
    patients, held = np.arange(len(known)) // 4, []
    inputs = replace(known, snapshots=cohort(500, 0, patient_id=patients))

    def spy(matrix, y, is_held, *rest):
        held.append(set(patients[is_held]))
        assert held[-1].isdisjoint(patients[~is_held])
        return fold_data(matrix, y, is_held, *rest)

    monkeypatch.setattr(networks, "fold_data", spy)
    curves = networks.Convolutional().fit(inputs, inputs.snapshots.labels).loss_curves()
    assert sorted(patient for fold in held for patient in fold) == list(range(125))
    assert np.argmin(curves["validation"]) == len(curves["validation"]) - 1 - PATIENCE
    assert curves["training"][-1] < 0.9 * curves["training"][0]


def test_voters_score_at_the_natural_prevalence_also_after_oversampling(voters, known, unseen):
    for name, voter in voters.items():
        risks = expit(voter.decision_function(unseen))
        assert risks.mean() == pytest.approx(known.snapshots.labels.mean(), abs=0.04), name
        assert roc_auc_score(unseen.snapshots.labels, risks) > 0.8, name


def test_a_vote_of_voters_fitted_in_threads_is_the_vote_fitted_anew(voters, known, unseen):
    anew = HybridVote(3).fit(known, known.snapshots.labels)
    assert np.array_equal(anew.decision_function(unseen), HybridVote.of(voters).decision_function(unseen))


def test_the_majority_decides_and_the_mean_probability_breaks_ties_and_is_the_score(known):
    probabilities = np.array([[0.6, 0.6, 0.6, 0.01], [0.4, 0.4, 0.4, 0.99], [0.9, 0.9, 0.4, 0.4], [0.6, 0.6, 0.1, 0.1]])

    class Voter:
        seed = 0

        def __init__(self, column):
            self.log_odds = lambda matrix: logit(column)

    vote = HybridVote.of(dict(zip(VOTERS, map(Voter, probabilities.T), strict=True)))
    assert vote.predict(known).tolist() == [True, False, True, False]
    assert expit(vote.decision_function(known)) == pytest.approx(probabilities.mean(axis=1))


def test_a_network_whose_weights_have_changed_meaning_refuses_to_score(voters, unseen, tmp_path):
    voters["cnn"].save(tmp_path)
    (path,) = tmp_path.glob("*.parquet")
    pl.read_parquet(path).reverse().write_parquet(path)
    with pytest.raises(EdriskError, match="cnn no longer computes what it did in training"):
        networks.Network.load(tmp_path).decision_function(unseen)


def test_neighbours_are_centres_of_ten_patients_however_many_snapshots_each_has(known):
    y, patients = known.snapshots.labels, np.arange(len(known)) // 5
    model = NearestNeighbours().fit(replace(known, snapshots=cohort(500, 0, patient_id=patients)), y)
    assert model.sizes_.min() >= 10
    assert np.bincount(model.outcomes_, model.sizes_).tolist() == [len(set(patients[y == each])) for each in (0, 1)]
    assert np.linalg.norm(model.centres_.to_numpy()[:, None] - known.matrix, axis=2).min() > 0.01

    few = replace(known, snapshots=cohort(500, 0, patient_id=patients % 9))
    with pytest.raises(EdriskError, match="knn cannot be fitted: it needs 10 patients"):
        NearestNeighbours().fit(few, y)


def test_categories_and_few_valued_numbers_are_embedded(known, unseen):
    model = EmbeddingEnsemble().fit(known, known.snapshots.labels)
    assert {name: set(levels) for name, levels in model.levels_.items()} == {
        "item:grade": {1, 2, 3},
        "item:ward": {"north", "east", "west"},
    }
    assert model.weights_.width == 5
    scores = pl.DataFrame({"score": model.decision_function(unseen)}).hstack(
        known.recipe.screen.transform(unseen.snapshots)
    )
    for variable, risky in {"item:grade": 2, "item:ward": "east"}.items():
        means = dict(scores.group_by(variable).agg(pl.mean("score")).iter_rows())
        assert means.pop(risky) > max(means.values()) + 1


def test_each_of_several_categories_has_a_column(known):
    wards = known.recipe.screen.transform(known.snapshots)["item:ward"]
    assert wards.n_unique() > 2
    for ward in wards.unique():
        column = known.matrix[:, known.recipe.names_.index(f"item:ward = {ward}")]
        assert (column > 0).tolist() == (wards == ward).to_list()


def test_the_lasso_keeps_what_matters_and_never_nothing():
    random = np.random.default_rng(0)
    matrix, folds = random.normal(size=(600, 60)), np.arange(600) % 5
    kept = lasso_selection(matrix, (matrix[:, [3, 17, 30, 41, 59]].sum(axis=1) > 0).astype(np.int8), folds)
    assert {3, 17, 30, 41, 59} <= set(kept)
    assert len(kept) < 30
    # Every row comes once with each outcome, so no column says anything.
    assert len(lasso_selection(matrix.repeat(2, axis=0), np.arange(1_200) % 2, folds.repeat(2))) == 4


@pytest.mark.parametrize(
    ("age", "score", "level"),
    [(25, 0.99, "low"), (80, 0.01, "high"), (57, 0.9, "high"), (57, 0.1, "low"), (np.nan, 0.6, "high")],
)
def test_age_overrules_the_score_in_the_papers_rules(age, score, level):
    assert rule_levels(np.array([age]), np.array([score])).to_list() == [level]


def test_rule_strengths_are_products_of_sigmoids_and_the_output_is_their_centroid():
    from edrisk.models.deep.architectures import RuleStrengths, centroid

    (low_1, low_2), (high_1, high_2) = expit(0.5 - np.array([2, -1])), expit(np.array([2, -1]) + 0.5)
    strengths = np.asarray(RuleStrengths()(np.array([[2, -1]], np.float32)))
    assert strengths[0, 0] == pytest.approx([low_1 * low_2, low_1 * high_2, high_1 * low_2, high_1 * high_2], rel=1e-5)
    assert np.asarray(centroid(np.array([[1.0, 3.0]]), np.array([[4.0, -2.0]]))).item() == (4 - 6) / 4


def test_only_the_fuzzy_stack_needs_a_fuzzy_indicator(known):
    assert FuzzyStack.why_not(known, known.snapshots.labels) == "none of the fuzzy indicators is known"
    assert PlainStack.why_not(known, known.snapshots.labels) is None
