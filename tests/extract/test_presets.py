import zipfile
from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest

from edrisk.core.resources import read_sql
from edrisk.extract.scope import Scope, Window
from edrisk.schemas.source import TABLES
from tests.servers import execute, load_table

ORIGINS = ["invented", "public"]


def typed(file):
    def narrowed(cells):
        for dtype in (pl.Int64, pl.Float64):
            if cells.count() and (numbers := cells.cast(dtype, strict=False)).count() == cells.count():
                return numbers
        if cells.name.endswith(("_date", "dod")):
            return cells.str.to_date("%F")
        is_time = cells.name.endswith("time") and cells.name != "measurement_time"
        return cells.str.to_datetime("%F %T") if is_time else cells

    return pl.DataFrame(map(narrowed, pl.read_csv(file, infer_schema=False)))


def test_mimic_stays_have_their_age_at_arrival_and_dotted_codes_in_order(stage, folder_of):
    visits = stage(folder_of("mimic-iv-ed"), preset="mimic-iv-ed").emg_visit
    assert visits.select("visit_id", "age", "triage_level", "complaint", "diagnosis").rows() == [
        ("11", "70", "3", "Dyspnea", "ICD9:428.0; ICD9:E888.9; ICD9:V58.61"),
        ("12", "73", "2", "Headache, Vomiting", "ICD9:431"),
        ("21", "57", None, None, "ICD10:I21.4; ICD10:E11.9"),
        ("31", "81", "1", "Chest pain", None),
        *[(stay, "60", None, None, None) for stay in ("41", "51", "61", "71")],
    ]


def test_mimic_gives_each_drug_once_and_a_death_to_the_last_stay(stage, folder_of):
    orders = stage(folder_of("mimic-iv-ed"), preset="mimic-iv-ed").emg_order.sort("visit_id")
    assert orders.select("visit_id", "ordered_at", "clinical_record", "is_event").rows() == [
        ("11", datetime(2150, 3, 1, 9), "Furosemide", "false"),
        ("12", datetime(2153, 6, 2, 20), "Died in hospital", "true"),
        ("21", datetime(2160, 1, 10, 22, 30), "Aspirin", "false"),
        ("31", datetime(2171, 9, 5, 12, 30), "Died in the emergency department", "true"),
        ("41", datetime(2165, 2, 2, 4), "Died in hospital", "true"),
        ("51", datetime(2165, 2, 1, 18), "Died in hospital", "true"),
        ("61", datetime(2165, 2, 2, 23, 59, 59), "Died in hospital", "true"),
        ("71", datetime(2165, 2, 3, 23, 59, 59), "Died", "true"),
    ]


def test_mimic_specimens_belong_to_the_stay_in_which_they_were_taken(stage, folder_of):
    tests = stage(folder_of("mimic-iv-ed"), preset="mimic-iv-ed").lab_master
    assert tests.select("test_id", "visit_id", "specimen").rows() == [
        ("101", "11", "Blood"),
        ("102", "11", "Blood"),
        ("103", "11", "venous"),
        ("104", "11", "Urine"),
        ("105", "21", "venous"),
        ("106", "21", "Blood"),
        ("108", "21", "venous"),
    ]


def test_mimic_takes_a_result_from_the_comments_where_it_stands_nowhere_else(stage, folder_of):
    results = stage(folder_of("mimic-iv-ed"), preset="mimic-iv-ed").lab_result.filter(test_id="106")
    assert dict(results.select("item", "value").rows()) == {
        "Troponin T": "<0.01",
        "Glucose": "GREATER THAN 500",
        "Estimated GFR (MDRD equation)": None,
        "Creatinine": "1.0",
        "Potassium": "6.8",
    }


@pytest.mark.parametrize(
    ("origin", "stays", "stroke"), [("invented", 8, "12"), ("public", 222, "35470228")], ids=ORIGINS
)
def test_mimic_knows_labs_when_stored_and_diagnoses_at_departure(stage, folder_of, origin, stays, stroke):
    folder = folder_of("mimic-iv-ed", origin)
    staged = stage(folder, preset="mimic-iv-ed")
    visits = staged.emg_visit
    assert (visits.height, visits["visit_id"].n_unique(), staged.rejects.height) == (stays, stays, 0)
    assert visits["diagnosed_at"].equals(visits["departed_at"])
    assert visits.filter(visit_id=stroke)["diagnosis"].item().startswith("ICD9:431")
    codes = visits["diagnosis"].drop_nulls().str.split("; ").explode()
    assert codes.str.contains(r"^ICD(9:(E\d{3}|[V\d]\d\d)|10:[A-Z]\d\w)(\.\w+)?$").all()
    assert staged.lab_master["test_id"].is_unique().all()
    assert set(staged.lab_result["test_id"]) == set(staged.lab_master["test_id"])
    labs = typed(folder / "hosp/labevents.csv.gz").filter(
        pl.col("specimen_id").cast(str).is_in(set(staged.lab_master["test_id"]))
    )
    assert staged.lab_result["resulted_at"].sort().to_list() == labs["storetime"].sort().to_list()
    assert staged.emg_order["order_id"].is_unique().all()
    deaths = staged.emg_order.filter(is_event="true")
    admissions = typed(folder / "hosp/admissions.csv.gz").join(typed(folder / "ed/edstays.csv.gz"), on="hadm_id")
    assert (
        set(deaths["ordered_at"])
        >= set(admissions.filter(pl.col("deathtime") > pl.col("intime"))["deathtime"])
        != set()
    )


def test_omop_reads_emergency_visits_and_does_not_take_midnight_for_a_time(stage, folder_of):
    staged = stage(folder_of("omop"), preset="omop")
    visits = staged.emg_visit
    assert visits["visit_id"].to_list() == ["10", "20", "21", "40", "50", "60", "70", "80", "91", "92", "93"]
    assert staged.rejects.is_empty()
    day_end = datetime(2020, 4, 1, 23, 59, 59)
    assert visits.select("sex", "birth_date", "departed_at", "diagnosis").rows()[:3] == [
        ("female", date(1950, 6, 15), datetime(2020, 3, 1, 14), "Pneumonia bacterial; Sepsis"),
        ("male", date(1940, 1, 1), day_end, None),
        ("male", date(1940, 1, 1), datetime(2020, 5, 2, 23, 59, 59), None),
    ]
    assert visits["diagnosed_at"].equals(visits["departed_at"])
    assert staged.lab_result.select("test_id", "value", "unit", "resulted_at").rows() == [
        ("1", "5.9", "mmol/L", datetime(2020, 3, 1, 9, 30)),
        ("12", "94", "%", datetime(2020, 12, 31, 22)),
        ("2", "<0.01", "ng/mL", datetime(2020, 3, 1, 9, 30)),
        ("3", "Positive", None, datetime(2020, 3, 1, 10)),
        ("4", "4.2", "mmol/L", datetime(2020, 3, 1, 10)),
        ("7", "4.4", "mmol/L", day_end),
    ]
    assert staged.lab_master["test_id"].equals(staged.lab_result["test_id"])
    assert staged.emg_observation.filter(visit_id="20")["observed_at"].to_list() == [day_end]
    assert staged.emg_order.filter(visit_id="20")["ordered_at"].to_list() == [day_end] * 2
    assert staged.emg_order["order_id"].is_unique().all()


@pytest.mark.parametrize("destination", ["discharged_to_concept_id", "DISCHARGE_TO_CONCEPT_ID"], ids=["5.4", "5.3"])
def test_an_omop_visit_that_goes_on_is_in_the_night_without_a_departure(stage, tmp_path, folder_of, destination):
    with zipfile.ZipFile(folder_of("omop") / "cdm.zip") as archive:
        archive.extractall(tmp_path / "cdm")
    file = tmp_path / "cdm/VISIT_OCCURRENCE.csv"
    file.write_text(file.read_text().replace("discharged_to_concept_id", destination))
    as_of = datetime(2021, 1, 2, 2, tzinfo=UTC)
    night = stage(tmp_path / "cdm", Scope(as_of, Window(as_of - timedelta(1), as_of - timedelta(3))), preset="omop")
    assert night.emg_visit.select("visit_id", "departed_at", "diagnosis").rows()[:2] == [
        ("91", None, None),
        ("92", None, None),
    ]


def test_omops_bedside_measurements_are_known_at_once_and_are_no_lab_results(stage, folder_of):
    staged = stage(folder_of("omop"), preset="omop")
    assert staged.emg_observation.filter(pl.col("visit_id") > "9").select("observed_at", "item", "value").rows() == [
        (datetime(2020, 12, 31, 22, 50), "Glasgow coma score total", "6"),
        (datetime(2020, 12, 31, 22, 50), "Oxygen saturation", "82"),
        (datetime(2020, 12, 31, 21), "Heart rate", ">200"),
    ]
    assert staged.emg_visit.filter(visit_id="93")["departed_at"].item() == datetime(2020, 12, 31, 23, 59, 59)
    conditions = {read_sql(f"presets/omop/{name}").partition("\nWHERE")[2] for name in ("lab_master", "lab_result")}
    assert conditions == {read_sql("presets/omop/emg_observation").partition("\nWHERE")[2].rstrip() + " IS NOT TRUE\n"}


def test_an_id_as_r_writes_it_joins_its_rows(stage, tmp_path, folder_of):
    with zipfile.ZipFile(folder_of("omop") / "cdm.zip") as archive:
        archive.extractall(tmp_path / "cdm")
    for name, old, new in (("PERSON", "\n1,", "\n1e+05,"), ("VISIT_OCCURRENCE", "\n10,1,", "\n10,100000,")):
        file = tmp_path / f"cdm/{name}.csv"
        file.write_text(file.read_text().replace(old, new))
    visits = stage(tmp_path / "cdm", preset="omop").emg_visit
    assert visits.select("patient_id", "sex").row(0) == ("100000", "female")


def test_the_public_omop_sample_has_only_dates(stage, folder_of):
    staged = stage(folder_of("omop", "public"), preset="omop")
    assert (staged.emg_visit.height, staged.rejects.height) == (56, 0)
    visit = staged.emg_visit.filter(visit_id="55").row(0, named=True)
    assert (visit["sex"], visit["departed_at"]) == ("female", datetime(2016, 8, 24, 23, 59, 59))
    assert set(staged.lab_result["resulted_at"].dt.hour()) == {23}
    assert set(staged.lab_result["test_id"]) == set(staged.lab_master["test_id"])
    assert staged.emg_order["order_id"].is_unique().all()


def load_mimic(folder, url):
    for name in (
        "edstays",
        "triage",
        "diagnosis",
        "pyxis",
        "vitalsign",
        "patients",
        "admissions",
        "labevents",
        "d_labitems",
    ):
        [path] = folder.glob(f"*/{name}.csv.gz")
        load_table(name, typed(path), url)
        schema = f"mimiciv_{path.parent.name}"
        execute(url, f"CREATE SCHEMA IF NOT EXISTS {schema}", f"ALTER TABLE {name} SET SCHEMA {schema}")


def load_omop(folder, url):
    names = (
        "person",
        "visit_occurrence",
        "condition_occurrence",
        "measurement",
        "drug_exposure",
        "procedure_occurrence",
    )
    with zipfile.ZipFile(next(folder.glob("*.zip"))) as archive:
        for name in (*names, "death", "concept"):
            rows = typed(archive.read(f"{name.upper()}.csv")).with_columns(pl.col("^.*_source_value$").cast(str))
            load_table(
                name,
                rows.with_columns(pl.col("^.*_id$").exclude("^(domain|vocabulary|concept_class)_id$").cast(int)),
                url,
            )


@pytest.mark.slow
@pytest.mark.parametrize("origin", ORIGINS)
@pytest.mark.parametrize(("preset", "load"), [("mimic-iv-ed", load_mimic), ("omop", load_omop)])
def test_postgresql_agrees_with_the_files(stage, postgres, folder_of, preset, load, origin):
    folder = folder_of(preset, origin)
    load(folder, postgres)
    execute(postgres, "ANALYZE")
    full = stage(folder, preset=preset)
    visit = full.emg_visit.join(full.lab_master, on="visit_id", maintain_order="left").row(0, named=True)
    as_of = visit["departed_at"].replace(tzinfo=UTC) + timedelta(hours=1)
    for scope in (None, Scope(as_of, Window(as_of - timedelta(1), as_of - timedelta(30)))):
        files, server = stage(folder, scope, preset=preset), stage(postgres, scope, preset=preset)
        assert files.lab_result.height > 0
        for name in TABLES:
            # A CSV keeps a number as it was written, such as 1.0.
            number = pl.col("^value$").cast(pl.Float64, strict=False).cast(str).fill_null(pl.col("^value$"))
            one, other = (getattr(staged, name).with_columns(number).sort(pl.all()) for staged in (files, server))
            assert one.rows() == other.rows()
