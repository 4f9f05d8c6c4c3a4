import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

from edrisk.core.errors import EdriskError
from edrisk.study import held_out
from edrisk.study.conduct import conduct
from edrisk.study.design import Design, Variant
from edrisk.study.outputs import detail_table
from edrisk.study.sites import site_splits
from tests.browser import open_pages
from tests.study.cohorts import drawn
from tests.study.test_command import PLANTED, study

ROW, LR = pl.int_range(pl.len()), Variant("lr")


OTHERS = drawn(200, seed=1)


@pytest.fixture
def both(read, patients, tmp_path):
    """Reads the fixture's patients, or `first`, with a frame or text as the test file."""

    def both(second, first=patients, **options):
        path = tmp_path / "second.csv"
        path.write_text(second if isinstance(second, str) else second.write_csv(), encoding="utf-8")
        return read(first, test_file=path, **options)

    return both


def risks_on_test(cohort):
    return held_out.of_test_file(cohort, cohort.test, [LR], 0).validation.scores[LR].risks[0]


def test_nothing_is_learned_from_the_test_file(both, read, patients):
    gappy = OTHERS.with_columns(cholesterol=pl.when(ROW % 4 > 0).then("cholesterol"))
    changed = gappy.with_columns(pressure=pl.col("pressure") + 9 * (ROW >= 50), died=1 - pl.col("died"))[:150]
    before, after = both(gappy), both(changed)
    assert risks_on_test(before)[:50] == pytest.approx(risks_on_test(after)[:50], abs=1e-6)
    assert_frame_equal(before.snapshots.values, read(patients).snapshots.values)


def test_the_figures_are_the_test_files(both):
    sicker = drawn(600, seed=2, shift=1.5)
    found = conduct(both(sicker), Design(("lr",), 2, 1, 0))
    risks, table = found.assessments[1].validation.scores[LR].risks[0], detail_table(found)
    row = table.filter(scheme="test_file").row(0, named=True)
    assert (row["n_rows"], row["n_cases"]) == (600, sicker["died"].sum())
    assert row["auroc"] == pytest.approx(roc_auc_score(sicker["died"], risks), abs=1e-6)
    assert row["observed_over_predicted"] == pytest.approx(sicker["died"].sum() / risks.sum(), abs=1e-6)
    assert table.filter(scheme="cross_validation")["n_rows"].to_list() == [300]
    assert "too low" in held_out.findings(found.assessments[1], found.ranked, found.figures)[0]


def test_order_spelling_dialect_and_extra_columns_change_nothing(both):
    other = OTHERS.with_columns(pl.col("died").replace_strict({1: "yes", 0: "no"}), pl.col("sex").str.head(1), more=ROW)
    other = other.select(reversed(other.columns)).rename(str.upper)
    ours, theirs = both(OTHERS), both(other.write_csv(separator=";", decimal_comma=True))
    assert_frame_equal(ours.test.snapshots.values, theirs.test.snapshots.values)
    assert_frame_equal(ours.test.snapshots.rows, theirs.test.snapshots.rows)
    assert ours.test.snapshots.values.filter(item="pressure")["number"].to_numpy() == pytest.approx(OTHERS["pressure"])
    assert theirs.warnings == []
    assert "'MORE'" in " ".join(theirs.notes)


def test_files_without_a_header_match_by_position_or_by_given_names(both, patients):
    bare, names = OTHERS.write_csv(include_header=False), ",".join(OTHERS.columns)
    for cohort in (both(bare, patients.write_csv(include_header=False), names=names), both(bare, test_names=names)):
        assert cohort.test.snapshots.rows["age"].to_list() == OTHERS["Age"].to_list()
    with pytest.raises(EdriskError, match=r"no header.*--test-names"):
        both(bare)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (OTHERS.drop("pressure"), "no column, or no value, for 'pressure'.*--ignore pressure"),
        (OTHERS.with_columns(pain=pl.lit("?")), "no value, for 'pain'"),
        (OTHERS.with_columns(pl.col("cholesterol") / 38.67), "'cholesterol' has a median of 5.*another unit"),
        (OTHERS.with_columns(pl.col("cholesterol") / (1 + 37 * (ROW % 3 == 0))), "far outside"),
        (OTHERS.with_columns(pl.col("Age") * 365), "'Age' does not hold years"),
        (OTHERS.with_columns(sex=ROW % 2), "'sex' does not hold female and male"),
        (OTHERS.with_columns(pl.col("pain") - 1), "'pain'.*coding"),
        (OTHERS.with_columns(pl.col("died") + 1), "not plainly yes or no.*--test-positive"),
        (OTHERS.with_columns(died=0), "one outcome"),
        (OTHERS.with_columns(died=ROW < 5), "needs 10 patients"),
        (OTHERS.with_columns(PAIN=1).rename({"pain": "Pain"}), "both fit 'pain'"),
    ],
)
def test_a_test_file_that_does_not_fit_is_refused_with_the_cause(both, second, message):
    with pytest.raises(EdriskError, match=f"^--test-file second.csv: .*{message}"):
        both(second)


def test_a_true_difference_can_be_let_in(both):
    cohort = both(OTHERS.with_columns(pl.col("pressure") + 60), test_as_is=["pressure"])
    assert len(cohort.test.snapshots) == 200
    assert "“pressure” has a median of 1" in cohort.warnings[0]


def test_a_new_category_is_missing_and_pointed_out(both):
    cohort = both(OTHERS.with_columns(pain=pl.when(ROW < 12).then(7).otherwise("pain")))
    assert cohort.test.snapshots.values.filter(item="pain")["snapshot"].to_list() == list(range(12, 200))
    assert "12 cells with a value that the first file lacks" in cohort.warnings[0]


def test_the_first_files_positive_is_not_applied_to_another_coding(both):
    recoded = OTHERS.with_columns(pl.col("died") + 1)
    with pytest.raises(EdriskError, match="coded differently"):
        both(recoded, positive=["1"])
    for cohort in (both(recoded, positive=["1"], test_positive=["2"]), both(OTHERS, positive=[">0"])):
        assert cohort.test.snapshots.labels.tolist() == OTHERS["died"].to_list()


def test_a_reversed_outcome_is_pointed_out(both):
    found = conduct(both(OTHERS.with_columns(died=1 - pl.col("died"))), Design(("lr",), 2, 1, 0))
    assert "other way round" in found.warnings[0]


def test_the_first_files_rows_and_patients_are_not_tested_on(both, patients):
    returning = patients[40:60].with_columns(pl.col("pressure") + 1, mrn=pl.format("00{}", ROW + 40))
    rest = pl.concat([patients[:30], OTHERS]).with_columns(mrn=(ROW + 1000).cast(pl.String))
    cohort = both(pl.concat([returning, rest]), patients.with_columns(mrn=ROW))
    assert cohort.test.snapshots.rows["age"].to_list() == OTHERS["Age"].to_list()
    assert "50 of its 250 rows are left out" in cohort.warnings[-1]
    for same in (patients, patients.select("sex", "pain", "died")):
        with pytest.raises(EdriskError, match="300 of its 300 rows"):
            both(same, same)


def test_files_that_each_number_their_rows_share_no_patient(both, patients):
    assert len(both(OTHERS.with_columns(id=ROW), patients.with_columns(id=ROW)).test.snapshots) == 200


def test_the_fuzzy_mapping_reads_the_test_files_own_values(both, tmp_path):
    (tmp_path / "fuzzy.toml").write_text('items.creatinine = { column = "pressure", unit = "µmol/L" }', "utf-8")
    cohort = both(OTHERS, fuzzy=tmp_path / "fuzzy.toml")
    test = cohort.test.snapshots
    result = cohort.evaluator.evaluate(test.rows, test.values, test.terms)
    very_high = result.memberships[:, list(result.indicators).index("nephropathy"), 0]
    assert very_high == pytest.approx(np.where(OTHERS["pressure"] > 132, 0.5, 0.1))


SITES = pl.concat(
    [
        drawn(400, seed=3).with_columns(hospital=pl.lit("North")),
        drawn(300, seed=4, shift=1.5, weight=-0.3).with_columns(hospital=pl.lit(PLANTED)),
        drawn(350, seed=5).with_columns(hospital=pl.lit("=West")),
        drawn(40, seed=6).with_columns(died=(ROW < 3).cast(pl.Int64), hospital=pl.lit("Isle")),
    ]
)


def test_a_sites_outcomes_have_no_part_in_its_scores(read):
    is_north = (SITES["hospital"] == "North").to_numpy()
    risks = []
    for frame in (SITES, SITES.with_columns(died=pl.when(hospital="North").then(1 - pl.col("died")).otherwise("died"))):
        cohort = read(frame, site="hospital")
        assert "hospital" not in cohort.snapshots.values["item"]
        risks.append(held_out.of_sites(cohort, *site_splits(cohort), [LR], 0).validation.scores[LR].risks[0])
    assert ((risks[0] == risks[1]) == is_north).all()


def test_a_patient_of_two_sites_and_a_row_of_none_are_not_learned_from(read, patients):
    again = patients[:20].with_columns(pl.col("pressure") + 1)
    site = pl.when(ROW < 150).then(pl.lit("a")).when(ROW >= 160).then(pl.lit("b"))
    splits, notes = site_splits(read(pl.concat([patients, again]).with_columns(mrn=ROW % 300, at=site), site="at"))
    assert np.flatnonzero(splits["a"].is_train).tolist() == list(range(160, 300))
    assert np.flatnonzero(splits["b"].is_train).tolist() == list(range(20, 150))
    assert notes[0].startswith("20 patients")


def test_sites_that_each_number_their_patients_share_none(read, patients):
    splits, notes = site_splits(read(patients.with_columns(mrn=ROW % 150, at=ROW // 150), site="at"))
    assert ([split.is_train.sum() for split in splits.values()], notes) == ([150, 150], [])


def test_a_site_with_another_unit_is_named(read, patients):
    sites = patients.with_columns(at=ROW // 110)
    assert not [warning for warning in read(sites, site="at").warnings if "another unit" in warning]
    in_kilopascals = sites.with_columns(pressure=pl.col("pressure") / pl.when(at=2).then(7.5).otherwise(1))
    (warning,) = (warning for warning in read(in_kilopascals, site="at").warnings if "another unit" in warning)
    assert warning.startswith("At '2', “pressure” has a median")


def test_one_site_is_an_error(read, patients):
    with pytest.raises(EdriskError, match="two sites or more, and only 'A'"):
        site_splits(read(patients.with_columns(at=pl.when(ROW > 20).then(pl.lit("A"))), site="at"))


def test_a_site_that_leaves_too_little_to_learn_from_is_named(read):
    cohort = read(SITES.filter(pl.col("hospital").is_in(["North", "Isle"])), site="hospital")
    table = detail_table(conduct(cohort, Design(("lr",), 2, 1, 0, by_site=True))).filter(scheme="held_out_site")
    assert [why.split(":")[0] for why in table["why_not"]] == ["too few to judge"] * 2 + ["not held out"]
    assert table["n_cases"].count() == table["auroc"].count() == 0


@pytest.fixture(scope="module")
def by_site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sites")
    SITES.write_csv(folder / "sites.csv")
    options = ["--site", "hospital", "--by-site", "--model", "lr", "--folds", 2, "--repeats", 1, "--out", folder]
    return folder, study(folder / "sites.csv", "--target", "died", *options).stdout


def test_each_site_has_its_figures_and_a_small_one_gives_no_count_away(by_site):
    folder, printed = by_site
    for (scheme,), table in pl.read_csv(folder / "metrics_detail.csv").group_by("scheme"):
        rows = {row["site"]: row for row in table.iter_rows(named=True)}
        assert set(rows) == {None, "North", PLANTED, "'=West", "Isle"}, scheme
        assert rows["North"]["auroc"] > 0.75 > 0.65 > rows[PLANTED]["auroc"]
        assert rows[PLANTED]["observed_over_predicted_low"] > 1.25
        assert (rows["Isle"]["n_rows"], rows["Isle"]["n_cases"], rows["Isle"]["auroc"]) == (40, None, None)
        assert rows[None]["n_cases"] - table.drop_nulls("site")["n_cases"].sum() >= 10
        assert f"{rows['North']['auroc']:.3f}" in printed
    assert "Isle: too few to judge" in printed
    assert "more than chance explains; and" in printed


@pytest.mark.slow
def test_the_page_shows_the_sites_as_text(by_site):
    pages, complaints = open_pages(by_site[0])
    page = pages["report.html"]
    assert (complaints, page["live"], page["cut_off"]) == ([], [], [])
    assert all(text in page["text"] for text in ("Each site held out in turn", "Too few to judge", PLANTED))


def test_the_command_tests_on_a_workbook(patients, tmp_path):
    patients.write_parquet(tmp_path / "a.parquet")
    OTHERS.write_excel(tmp_path / "b.xlsx")
    options = ["--test-file", tmp_path / "b.xlsx", "--model", "lr", "--folds", 2, "--repeats", 1, "--out", tmp_path]
    printed = study(tmp_path / "a.parquet", "--target", "died", *options).stdout
    auroc = pl.read_csv(tmp_path / "metrics_detail.csv").filter(scheme="test_file")["auroc"].item()
    for text in (printed, (tmp_path / "report.html").read_text(encoding="utf-8")):
        assert f"AUROC of {auroc:.3f} on the test file" in text
