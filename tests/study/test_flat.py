import gzip

import numpy as np
import polars as pl
import pyreadstat
import pytest
from polars.testing import assert_frame_equal

from edrisk.core.errors import EdriskError
from edrisk.study.flat import table
from edrisk.study.flat.load import read_cohort
from edrisk.study.flat.options import FileOptions
from edrisk.study.flat.table import read_table
from tests.demo_site import SHARED_DATA

ROW = pl.int_range(pl.len())


def roles(cohort):
    return {column["name"]: column["role"] for column in cohort.columns}


def numbers(cohort, item):
    return cohort.snapshots.values.filter(item=item)["number"]


def test_a_plain_file_needs_only_its_target(read, patients):
    cohort = read(patients)
    assert list(roles(cohort).values()) == ["age", "sex", "number", "number", "category", None]
    assert cohort.snapshots.labels.tolist() == patients["died"].to_list()
    assert cohort.snapshots.rows["sex"].to_list() == [sex[0].upper() for sex in patients["sex"]]
    assert cohort.warnings == []


@pytest.mark.parametrize(("case", "control"), [("Yes", "no"), ("TRUE", "FALSE"), ("1.0", "0.0"), ("dead", "alive")])
def test_plain_outcomes_are_read(read, patients, case, control):
    worded = patients.with_columns(pl.col("died").replace_strict({1: case, 0: control}))
    assert read(worded).snapshots.labels.tolist() == patients["died"].to_list()


@pytest.mark.parametrize("codes", [pl.col("died") + 1, pl.col("died") * pl.col("pain")])
def test_a_coded_outcome_is_never_guessed(read, patients, codes):
    with pytest.raises(EdriskError, match="--positive"):
        read(patients.with_columns(died=codes))


@pytest.mark.parametrize("positive", [[">0"], ["1,2,3,4"], ["1", "2.0", ">=3"]])
def test_positive_names_the_cases(read, patients, positive):
    graded = patients.with_columns(died=pl.col("died") * (ROW % 4 + 1))
    assert read(graded, positive=positive).snapshots.labels.tolist() == patients["died"].to_list()


def test_a_mistyped_positive_is_refused_and_rare_values_are_not_quoted(read, patients):
    with pytest.raises(EdriskError, match="no row of 'died' is '7'"):
        read(patients, positive=["1", "7"])
    with pytest.raises(EdriskError, match="300 different values") as error:
        read(patients.with_columns(died=pl.format("P{}", ROW + 1000)))
    assert "1000" not in str(error.value)


def test_an_unknown_outcome_is_not_a_control(read, patients):
    cohort = read(patients.with_columns(died=pl.when(ROW >= 20).then("died").otherwise(pl.lit("?"))))
    assert cohort.snapshots.labels.tolist() == patients["died"][20:].to_list()
    assert cohort.warnings[0].startswith("20 rows are left out")


def test_semicolons_decimal_commas_and_non_results_give_the_same_values(read, patients):
    gappy = patients.with_columns(pressure=pl.when(ROW % 10 > 0).then("pressure"), Age=pl.col("Age").clip(0, 85))
    written = gappy.with_columns(pl.col("Age").cast(pl.String).replace("85", ">84"))
    theirs = read(written.write_csv(separator=";", decimal_comma=True, null_value="?")).snapshots
    ours = read(gappy).snapshots
    assert_frame_equal(theirs.values, ours.values)
    assert_frame_equal(theirs.rows, ours.rows)


def test_an_unclear_comma_asks_for_the_mark(read, patients):
    unclear = patients.drop("pressure").with_columns(cholesterol=pl.format("1,{}", "cholesterol"))
    with pytest.raises(EdriskError, match=r"'cholesterol'.*--decimal"):
        read(unclear)
    assert numbers(read(unclear, decimal="."), "cholesterol")[0] == 1000 + patients["cholesterol"][0]


def test_a_file_without_a_header_keeps_its_first_patient(read, patients):
    text = patients.write_csv(include_header=False)
    assert len(read(text, "last").snapshots) == len(read(text, "6").snapshots) == 300
    assert roles(read(text, names=",".join(patients.columns))) == roles(read(patients))
    wordy = patients.select("sex", "died", a=pl.lit("Ann Smith"), b="sex").write_csv(include_header=False)
    with pytest.raises(EdriskError, match="--no-header") as error:
        read(wordy, "2")
    assert "Smith" not in str(error.value)


def test_a_first_row_of_words_like_the_others_is_not_taken_for_a_header(read, patients):
    words = patients.select("sex", pl.format("pain {}", "pain"), pl.col("died").replace_strict({1: "yes", 0: "no"}))
    with pytest.raises(EdriskError, match="--no-header"):
        read(words.with_columns(n=pl.format("P{}", ROW)).write_csv(include_header=False), "3")


def test_a_repeated_header_is_no_patient(read, patients):
    assert (
        read(patients[:100].write_csv() + patients[100:].write_csv()).snapshots.labels.sum() == patients["died"].sum()
    )


def test_a_row_of_dashes_below_the_header_is_no_patient(read, patients):
    assert len(read(patients.write_csv().replace("\n", "\n-,,-,-,-,-\n", 1)).snapshots) == 300


def test_excel_and_parquet_read_like_csv(read, patients, tmp_path):
    patients.write_excel(tmp_path / "c.xlsx", worksheet="Data")
    patients.write_parquet(tmp_path / "c.parquet")
    for name, sheet in (("c.xlsx", "Data"), ("c.parquet", None)):
        cohort = read_cohort(tmp_path / name, FileOptions("died", sheet=sheet))
        assert_frame_equal(cohort.snapshots.values, read(patients).snapshots.values)


def test_a_placeholder_is_pointed_out_until_it_is_named(read, patients):
    zeroed = patients.with_columns(cholesterol=pl.when(ROW >= 30).then("cholesterol").otherwise(0))
    (warning,) = read(zeroed).warnings
    assert "is 0 in 30 rows" in warning
    assert "--missing cholesterol=0" in warning
    cohort = read(zeroed, missing=["cholesterol=0"])
    assert (cohort.warnings, len(numbers(cohort, "cholesterol"))) == ([], 270)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n", ROW),
        ("PatientID", ROW * 7919 % 10007),
        ("code", pl.format("P{}", ROW + 1000)),
        ("label", pl.col("died").replace_strict({1: "bad", 0: "fine"})),
        ("ward", pl.when(pl.col("died") == 1).then(ROW * 7 % 90 + 0.5)),
        ("time", ROW * 7 % 200 + 120 * (1 - pl.col("died"))),
        ("Follow-up (days)", ROW % 50),
    ],
)
def test_ids_and_hindsight_are_left_out_and_named(read, patients, name, values):
    cohort = read(patients.with_columns(values.alias(name)))
    assert roles(cohort)[name] is None
    assert name not in cohort.snapshots.values["item"]
    assert cohort.warnings[0].startswith(f"“{name}” is left out")


def test_a_strong_test_with_time_in_its_name_stays_and_keep_overrules(read, patients):
    strong = ROW * 7 % 200 + 90 * pl.col("died")
    assert roles(read(patients.with_columns(strong.alias("prothrombin time"))))["prothrombin time"] == "number"
    cohort = read(patients.with_columns(time=strong), keep=["time"])
    assert roles(cohort)["time"] == "number"
    assert "may be a leak" in cohort.warnings[0]


def test_copies_count_once_though_an_id_hides_them(read, patients):
    flipped = patients[40:45].with_columns(died=1 - pl.col("died"))
    cohort = read(pl.concat([patients, patients[:40], flipped]).with_columns(id=ROW))
    groups = cohort.snapshots.patients
    assert (len(groups), len(set(groups))) == (305, 300)
    assert groups[300:].tolist() == groups[40:45].tolist()
    assert any(note.startswith("45 rows are duplicates") for note in cohort.notes)


def test_copies_that_are_counted_still_stay_together(read, patients):
    groups = read(pl.concat([patients, patients[:40]]), count_duplicates=True).snapshots.patients
    assert groups[300:].tolist() == groups[:40].tolist()


def test_rows_that_coarse_columns_make_alike_all_count(read, patients):
    assert len(read(patients.select("sex", "pain", "died")).snapshots) == 300


@pytest.mark.parametrize(("name", "options"), [("patient_id", {}), ("who", {"group": "who"})])
def test_a_patients_rows_are_one_group(read, patients, name, options):
    snapshots = read(patients.with_columns((ROW // 10).alias(name)), **options).snapshots
    assert len(set(snapshots.patients)) == 30
    assert (snapshots.patients.reshape(30, 10) == snapshots.patients[::10, None]).all()
    assert name not in snapshots.values["item"]


def test_a_file_past_the_limits_is_refused(read, patients, monkeypatch):
    with pytest.raises(EdriskError, match="more than 1,000 columns"):
        read(",".join(f"c{n}" for n in range(1001)))
    monkeypatch.setattr(table, "MOST_ROWS", 299)
    with pytest.raises(EdriskError, match="more than 299 rows"):
        read(patients)


def test_the_mapping_converts_units_and_codes_and_adds_no_feature(read, patients, tmp_path):
    frame = patients.with_columns(creatinine=1 + ROW % 11 / 10, rr=pl.when(ROW % 2 == 0).then(800).otherwise(300))
    mapping = tmp_path / "fuzzy.toml"
    mapping.write_text(
        'items.creatinine = { column = "creatinine", unit = "mg/dL" }\n'
        'items."heart rate" = { column = "rr", unit = "ms" }\n'
        'terms.diabetes = { column = "pain", yes = [">2"], no = [1] }\n'
    )
    cohort = read(frame, fuzzy=mapping)
    assert_frame_equal(cohort.snapshots.values, read(frame).snapshots.values)
    some = cohort.snapshots.take(np.arange(299, 100, -1))
    result, rows = cohort.evaluator.evaluate(some.rows, some.values, some.terms), frame[299:100:-1]
    very_high = dict(zip(result.indicators, result.memberships[:, :, 0].T, strict=True))
    assert very_high["nephropathy"] == pytest.approx(np.where(rows["creatinine"] * 88.4 > 132, 0.5, 0.1))
    assert very_high["heart rate"] == pytest.approx(np.where(rows["rr"] == 800, 0.1, 0.5), abs=1e-4)
    assert very_high["diabetes"] == pytest.approx(np.array([0, 0.1, 0.25, 0.5, 0.5])[rows["pain"]])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('items.creatinine = { column = "pressure", unit = "cm" }', "does not convert"),
        ('items."ejection fraction" = { column = "pressure", unit = "%" }', "impossible in this unit"),
        ('terms.gout = { column = "pain" }', "no fuzzy indicator reads"),
        ('terms.diabetes = { column = "died" }', "left out of the study"),
    ],
)
def test_a_wrong_mapping_is_refused(read, patients, tmp_path, line, message):
    (tmp_path / "fuzzy.toml").write_text(line)
    with pytest.raises(EdriskError, match=message):
        read(patients, fuzzy=tmp_path / "fuzzy.toml")


@pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="the public cohorts are not here")
@pytest.mark.parametrize(
    ("name", "options", "sizes", "left_out"),
    [
        ("processed.cleveland.data", FileOptions("last", [">0"]), (303, 139), [14]),
        ("heart_statlog_cleveland_hungary_final.csv", FileOptions("target"), (918, 508), [12]),
        ("heart_failure_clinical_records_dataset.csv", FileOptions("DEATH_EVENT"), (299, 96), [12, 13]),
        ("music.csv", FileOptions("Cause of death", ["3"]), (992, 94), [1, 2, 3, 4, 5, 71]),
    ],
)
def test_the_public_cohorts_read_as_they_lie(name, options, sizes, left_out):
    cohort = read_cohort(SHARED_DATA / "cohorts" / name, options)
    assert (len(cohort.snapshots), cohort.snapshots.labels.sum()) == sizes
    assert len(set(cohort.snapshots.patients)) == sizes[0]
    assert [n for n, column in enumerate(cohort.columns, 1) if not column["role"]] == left_out


@pytest.fixture
def visits(patients):
    """Each of 60 patients five times, with another pressure."""
    return patients[np.repeat(np.arange(60), 5)].with_columns(pressure=100 + ROW * 77 % 300 / 4)


def are_grouped(cohort):
    groups = cohort.snapshots.patients.reshape(60, 5)
    return (groups == groups[:, :1]).all()


@pytest.mark.parametrize("ids", [ROW // 5 * 7919 % 10007, pl.format("Ann Smith {}", ROW // 5)])
@pytest.mark.parametrize("absent", [[], ["sex"]])
def test_a_repeated_id_is_found_under_any_name(read, visits, ids, absent):
    cohort = read(visits.drop(absent).with_columns(akte=ids))
    assert are_grouped(cohort)
    assert len(set(cohort.snapshots.patients)) == 60
    assert roles(cohort)["akte"] is None


def test_repeated_patients_without_an_id_are_pointed_out(read, visits):
    cohort = read(visits.with_columns(height=150.5 + ROW // 5 * 37 % 60))
    assert are_grouped(cohort)
    assert roles(cohort)["height"] == "number"
    assert "--group" in cohort.warnings[0]


def test_the_patients_id_outranks_a_cases_that_also_repeats(read, visits):
    assert are_grouped(read(visits.with_columns(case_id=ROW // 2, patient_id=ROW // 5)))


def test_a_measurement_with_its_bands_in_a_sorted_file_is_no_id(read, patients):
    banded = patients.with_columns(band=pl.col("cholesterol") // 30, mmol=pl.col("cholesterol") / 40)
    cohort = read(banded.sort("sex", "died"))
    assert (len(set(cohort.snapshots.patients)), cohort.warnings) == (300, [])


@pytest.mark.parametrize("name", ["*", "^p.*$"])
def test_a_name_is_never_a_pattern(read, patients, name):
    cohort = read(patients.write_csv().replace("cholesterol", name))
    assert numbers(cohort, f"{name}'").to_list() == patients["cholesterol"].to_list()


@pytest.mark.parametrize("comma", [False, True])
def test_spaces_may_separate_cells(read, patients, comma):
    text = patients.write_csv(separator="\t", decimal_comma=comma).replace("\t", "   ").replace("\n", " \r\n ")
    assert_frame_equal(read(text).snapshots.values, read(patients).snapshots.values)
    with pytest.raises(EdriskError, match="row 302 has 2 where the first has 6"):
        read(text + "1 2")


@pytest.mark.parametrize("name", ["cohort.data.gz", "cohort.sav", "cohort.ndjson"])
def test_other_formats_give_the_cells_of_the_csv(tmp_path, patients, name):
    patients = patients.with_columns(pl.col("pressure").round() + 0.5)
    patients.write_csv(tmp_path / "cohort.csv")
    patients.write_ndjson(tmp_path / "cohort.ndjson")
    pyreadstat.write_sav(patients, tmp_path / "cohort.sav")
    (tmp_path / "cohort.data.gz").write_bytes(gzip.compress(patients.write_csv(separator=" ").encode()))
    options = FileOptions(target="last")
    assert_frame_equal(read_table(tmp_path / name, options)[0], read_table(tmp_path / "cohort.csv", options)[0])


def test_one_column_is_blamed_on_the_separator(read, patients):
    with pytest.raises(EdriskError, match="has one column"):
        read(patients.write_csv(separator=":"))


@pytest.mark.parametrize("given", ["2-4", "sex:cholesterol", "4..3,sex"])
def test_an_option_takes_a_range_of_columns(read, patients, given):
    assert [name for name, role in roles(read(patients, ignore=[given])).items() if role] == ["Age", "pain"]


@pytest.mark.parametrize(
    ("values", "which"),
    [
        (pl.col("marked").cast(int), "with one of its values"),
        (pl.when(~pl.col("marked")).then(ROW * 7 % 90 + 0.5), "in which it is missing"),
        (ROW * 7 % 90 + 0.5 + 100 * pl.col("marked"), "with its highest values"),
    ],
)
def test_a_mark_on_a_few_cases_alone_is_used_and_pointed_out(read, patients, values, which):
    marked = patients.with_columns(marked=(pl.col("died") == 1) & (pl.col("died").cum_sum() <= 25))
    cohort = read(marked.with_columns(rupture=values).drop("marked"))
    assert roles(cohort)["rupture"]
    assert f"all of the 25 rows {which} are cases" in cohort.warnings[0]


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("time_to_hospital", "number"),
        ("Duration of symptoms (h)", "number"),
        ("time_in_hospital", None),
        ("days from admission to death", None),
    ],
)
def test_a_time_that_ends_at_the_first_care_is_no_hindsight(read, patients, name, role):
    assert roles(read(patients.with_columns((ROW * 7 % 200 + 70.5 * pl.col("died")).alias(name))))[name] == role


def test_the_leak_screen_of_a_fold_reads_no_held_out_outcome(read, patients):
    """The column gives the first 100 outcomes away no better than chance, and the others entirely."""
    cohort = read(patients.with_columns(status=pl.when(ROW < 100).then(ROW % 2).otherwise("died")))
    assert "status" not in cohort.snapshots.values["item"]
    for is_train, is_used in ((np.arange(300) < 100, True), (np.arange(300) >= 100, False)):
        screened, disputed = cohort.leak_screen(cohort.snapshots, is_train)
        assert ("status" in screened.values["item"], disputed) == (is_used, {"status"} if is_used else set())


def test_titles_and_inverted_complaints_are_clinical_text(read, patients):
    wordings = ["Sepsis, unspecified organism", "pain, abd", "右下腹疼痛", "Cardiac arrest, cause unspecified"]
    cohort = read(patients.with_columns(complaint=pl.Series([f"{wordings[n % 4]}; bed {n}" for n in range(300)])))
    having = dict(cohort.snapshots.terms.group_by("term").len().iter_rows())
    assert {term: n for term, n in having.items() if n > 1} == {"sepsis": 75, "abdominal pain": 150}


def test_clinical_text_is_read_by_the_term_rules(read, patients):
    wordings = ["heart attack; no fever", "Myocardial infarction, cardiac arrest", "fever"]
    texts = [f"{wordings[n % 3]}; bed {n}" for n in range(300)]
    cohort = read(patients.with_columns(complaint=pl.Series(texts)))
    having = dict(cohort.snapshots.terms.group_by("term").agg("snapshot").iter_rows())
    assert sorted(having["fever"]) == list(range(2, 300, 3))
    assert len(having["myocardial infarction"]) == 200
    assert not any("arrest" in term for term in having)
    telling = pl.format("{}; bed {}", pl.col("died").replace_strict({1: "sepsis", 0: "fever"}), ROW)
    assert roles(read(patients.with_columns(complaint=telling)))["complaint"] is None
