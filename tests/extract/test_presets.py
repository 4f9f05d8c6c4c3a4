import zipfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest

from edrisk.extract.scope import Scope, Window
from edrisk.schemas.source import TABLES
from tests.servers import execute, load_table

DATA = Path(__file__).parents[3] / "shared" / "data"
MIMIC, OMOP = DATA / "mimic_iv_demo", DATA / "omop_synthea"
pytestmark = pytest.mark.skipif(not (MIMIC.is_dir() and OMOP.is_dir()), reason="the public data sets are absent")


def typed(file):
    def narrowed(cells):
        for dtype in (pl.Int64, pl.Float64):
            if cells.count() and (numbers := cells.cast(dtype, strict=False)).count() == cells.count():
                return numbers
        if cells.name.endswith("_date"):
            return cells.str.to_date("%F")
        is_time = cells.name.endswith("time") and cells.name != "measurement_time"
        return cells.str.to_datetime("%F %T") if is_time else cells

    return pl.DataFrame(map(narrowed, pl.read_csv(file, infer_schema=False)))


def test_mimic_knows_labs_when_stored_and_diagnoses_at_departure(stage):
    staged = stage(MIMIC, preset="mimic-iv-ed")
    visits = staged.emg_visit
    assert (visits.height, visits["visit_id"].n_unique(), staged.rejects.height) == (222, 222, 0)
    assert visits["diagnosed_at"].equals(visits["departed_at"])
    assert visits.filter(visit_id="35470228")["diagnosis"].item().startswith("ICD9:431")
    codes = visits["diagnosis"].drop_nulls().str.split("; ").explode()
    assert codes.str.contains(r"^ICD(9:(E\d{3}|[V\d]\d\d)|10:[A-Z]\d\w)(\.\w+)?$").all()
    assert staged.lab_master["test_id"].is_unique().all()
    assert set(staged.lab_result["test_id"]) == set(staged.lab_master["test_id"])
    labs = typed(MIMIC / "hosp/labevents.csv.gz").filter(
        pl.col("specimen_id").cast(str).is_in(set(staged.lab_master["test_id"]))
    )
    assert staged.lab_result["resulted_at"].sort().to_list() == labs["storetime"].sort().to_list()
    assert staged.emg_order["order_id"].is_unique().all()
    deaths = staged.emg_order.filter(is_event="true")
    admissions = typed(MIMIC / "hosp/admissions.csv.gz").join(typed(MIMIC / "ed/edstays.csv.gz"), on="hadm_id")
    assert set(deaths["ordered_at"]) >= set(admissions["deathtime"].drop_nulls()) != set()


def test_omop_does_not_take_midnight_for_a_time(stage):
    staged = stage(OMOP, preset="omop")
    assert (staged.emg_visit.height, staged.rejects.height) == (56, 0)
    visit = staged.emg_visit.filter(visit_id="55").row(0, named=True)
    assert (visit["sex"], visit["departed_at"]) == ("female", datetime(2016, 8, 24, 23, 59, 59))
    assert set(staged.lab_result["resulted_at"].dt.hour()) == {23}
    assert set(staged.lab_result["test_id"]) == set(staged.lab_master["test_id"])
    assert staged.emg_order["order_id"].is_unique().all()


def load_mimic(url):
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
        [path] = MIMIC.glob(f"*/{name}.csv.gz")
        load_table(name, typed(path), url)
        schema = f"mimiciv_{path.parent.name}"
        execute(url, f"CREATE SCHEMA IF NOT EXISTS {schema}", f"ALTER TABLE {name} SET SCHEMA {schema}")


def load_omop(url):
    names = (
        "person",
        "visit_occurrence",
        "condition_occurrence",
        "measurement",
        "drug_exposure",
        "procedure_occurrence",
    )
    with zipfile.ZipFile(next(OMOP.glob("*.zip"))) as archive:
        for name in (*names, "death", "concept"):
            rows = typed(archive.read(f"{name.upper()}.csv")).with_columns(pl.col("^.*_source_value$").cast(str))
            load_table(
                name,
                rows.with_columns(pl.col("^.*_id$").exclude("^(domain|vocabulary|concept_class)_id$").cast(int)),
                url,
            )


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "folder", "load"), [("mimic-iv-ed", MIMIC, load_mimic), ("omop", OMOP, load_omop)])
def test_postgresql_agrees_with_the_files(stage, postgres, preset, folder, load):
    load(postgres)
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
