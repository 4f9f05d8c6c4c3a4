import numpy as np
import polars as pl
import pytest

from edrisk.core.errors import EdriskError
from edrisk.models.auroc import auroc
from edrisk.settings.model_names import why_unavailable
from edrisk.study import cross_validation
from edrisk.study.conduct import conduct
from edrisk.study.design import Design, Variant
from edrisk.study.outputs import write_outputs

QUICK = ("lr", "tree", "knn", "gbm", "xgb", "rf")


def validate(cohort, variants, repeats=1):
    design = Design((), 3, repeats, seed=0)
    return cross_validation.cross_validate(
        cohort.snapshots, cohort.evaluator, cohort.prior, cohort.settings, variants, design
    )


def test_a_held_out_row_has_no_part_in_its_neighbours_scores(read, patients):
    """Whatever was fitted on it, be it the screen, an imputer or the scaler, would move the others in its fold."""
    gappy = patients.with_columns(cholesterol=pl.when(pl.int_range(300) % 3 != 1).then("cholesterol"))
    changed = gappy.with_columns(
        gappy["pressure"].clone().scatter(0, 260.5), gappy["cholesterol"].clone().scatter(0, 901)
    )
    before, after = (validate(read(frame), [Variant("lr")]) for frame in (gappy, changed))
    moved = before.scores[Variant("lr")].risks[0] != after.scores[Variant("lr")].risks[0]
    in_its_fold = before.folds[0] == before.folds[0, 0]
    assert np.flatnonzero(moved & in_its_fold).tolist() == [0]
    assert moved[~in_its_fold].all()


def test_a_patients_rows_cannot_be_recognised_across_folds(read):
    random = np.random.default_rng(0)
    traits = np.repeat(random.normal(size=(80, 4)), 24, axis=0) + random.normal(0, 0.01, (1920, 4))
    frame = pl.DataFrame(traits).with_columns(died=np.repeat(np.arange(80) % 2, 24), patient=np.arange(1920) // 24)
    strengths = []
    for cohort in (read(frame), read(frame.drop("patient"))):
        validation = validate(cohort, [Variant("knn")])
        strengths.append(auroc(validation.y == 1, validation.scores[Variant("knn")].risks[0]))
    assert strengths[0] < 0.65 < 0.9 < strengths[1]


def test_repeats_are_stratified_and_differ(read, patients):
    validation = validate(read(patients), [Variant("lr"), Variant("lr", 1), Variant("lr", 10)], repeats=2)
    assert (validation.folds[0] != validation.folds[1]).any()
    assert all(np.ptp(np.bincount(folds, validation.y)) <= 1 for folds in validation.folds)
    assert list(validation.skipped) == [Variant("lr", 10)]
    assert validation.scores[Variant("lr", 1)].risks.mean() > validation.scores[Variant("lr")].risks.mean() + 0.03


def test_shuffled_outcomes_leave_every_model_near_chance(read, patients):
    cohort, variants = read(patients), list(map(Variant, QUICK))
    for each, lowest, highest in ((cohort, 0.65, 0.9), (cohort.shuffled(0), 0.38, 0.62)):
        validation = validate(each, variants)
        for variant in variants:
            assert lowest < auroc(validation.y == 1, validation.scores[variant].risks[0]) < highest, variant


def test_a_model_that_cannot_apply_is_skipped_with_its_reason(read, patients, monkeypatch):
    monkeypatch.setattr("edrisk.settings.model_names.find_spec", lambda name: None)
    study = conduct(read(patients), Design(("lr", "fuzzy_xgb_rf", "cnn"), 2, 1, seed=0))
    assert study.ranked == [Variant("lr")]
    assert "--fuzzy" in study.skipped["fuzzy_xgb_rf"]
    assert "edrisk[deep]" in study.skipped["cnn"]
    ratios = {" ".join(row["label"]): row["ratio"] for row in study.description["odds"]["rows"]}
    assert ratios["item:pressure , per SD"].low < np.exp(1.2) < ratios["item:pressure , per SD"].high
    with pytest.raises(EdriskError, match="No model applies"):
        conduct(read(patients), Design(("cnn",), 2, 1, seed=0))


@pytest.mark.slow
@pytest.mark.skipif(bool(why_unavailable("fuzzy_cnn")), reason="the deep extra is not installed")
@pytest.mark.drill
def test_the_report_has_a_networks_losses_features_and_levels(read, patients, tmp_path):
    study = conduct(read(patients), Design(("fuzzy_cnn",), 2, 1, seed=0))
    scores = study.figures.validation.scores[Variant("fuzzy_cnn")]
    assert scores.selections["item:pressure"] == len(scores.losses) == 2
    assert set(scores.levels[0, patients["Age"].to_numpy() >= 65]) == {"high"}
    write_outputs(study, tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("fuzzy_cnn: loss by epoch", "pressure 100%", "rule levels"))


def test_a_skip_for_too_few_patients_says_that_it_is_a_folds_count(read, patients):
    few = read(patients.group_by("died", maintain_order=True).head(12))
    skipped = conduct(few, Design(("tree", "knn"), 2, 1, 0)).skipped
    assert skipped["knn"].startswith("in a fold's training rows, it needs 10 patients")
