import shutil
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from edrisk.core.errors import EdriskError
from edrisk.study import ed_paper
from edrisk.study.conduct import conduct
from edrisk.study.design import Design
from edrisk.study.outputs import write_outputs
from edrisk.study.sites import site_splits
from edrisk.study.warehouse import ARREST, read_cohort
from edrisk.workspace import locks
from edrisk.workspace.folder import Workspace
from tests.demo_site import create_workspace
from tests.study.test_command import study

AS_OF = datetime(2026, 1, 1, tzinfo=UTC)
N_VISITS = 300


def after(hours):
    return pl.col("arrived_at") + timedelta(hours=hours)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Every fifth visit has CPR at hour 4. Only its lactate of hour 3, and its diagnosis of hour 5, give that away."""
    number, noise = pl.int_range(N_VISITS), np.random.default_rng(0).normal(2, 0.3, (2, N_VISITS)).round(2)
    visits = pl.select(
        visit_id=pl.format("V{}", number),
        patient_id=pl.format("P{}", number // 2),
        arrived_at=datetime(2025, 1, 1) + pl.duration(days=number % 2 * 150 + number // 2),
        is_case=number % 5 == 0,
        early=noise[0],
        late=noise[1] + 5 * (np.arange(N_VISITS) % 5 == 0),
    )
    labs = pl.concat(
        visits.select("visit_id", test_id=pl.format("{}-{}", "visit_id", hour), at=after(hour), value=value)
        for hour, value in ((0.2, pl.col("early")), (3, pl.col("late")), (4.5, 9 + 3 * pl.col("is_case") + 0.0))
    )
    arrest = pl.when(pl.col("is_case") & (number % 2 == 0)).then(pl.lit("cardiac arrest"))
    tables = {
        "emg_visit": visits.select(
            *("visit_id", "patient_id", "arrived_at"),
            departed_at=after(6),
            sex=pl.lit("F"),
            age=40 + number * 7 % 43,
            complaint=pl.when(number % 3 == 0).then(pl.lit("fever")).otherwise(pl.lit("chest pain")),
            diagnosis=arrest,
            diagnosed_at=after(5),
        ),
        "lab_master": labs.select("test_id", "visit_id", collected_at="at"),
        "lab_result": labs.select("test_id", "value", item=pl.lit("lactate"), unit=pl.lit("mmol/L"), resulted_at="at"),
        "emg_order": visits.filter("is_case").select(
            "visit_id", order_id="visit_id", ordered_at=after(4), clinical_record=pl.lit("CPR started")
        ),
    }
    workspace = create_workspace(tmp_path_factory.mktemp("site") / "w", tables)
    # A study must wait for neither.
    with locks.lock(workspace, "live.main"), locks.lock(workspace, "train"):
        return workspace, visits, read_cohort(workspace, AS_OF, None, seed=0)


def test_hindsight_takes_the_last_value_before_the_event_and_every_diagnosis(site):
    _, visits, cohort = site
    then = cohort.hindsight
    found = then.rows.join(then.values, on="snapshot").join(visits, on="visit_id")
    assert found["has_event"].to_list() == found["is_case"].to_list()
    assert found["number"].to_numpy() == pytest.approx(np.where(found["is_case"], found["late"], 9))
    assert len(found) == N_VISITS
    assert len(then.terms.filter(term=ARREST)) == 30
    assert not cohort.snapshots.terms["term"].str.contains("arrest").any()


def test_nothing_is_left_or_published(site):
    workspace = site[0]
    assert not [*workspace.staging.iterdir(), *workspace.locks.glob("run.*")]
    assert not any(path.exists() for path in (workspace.runs, workspace.models, workspace.risk_scores))


def test_the_report_shows_the_gap_and_the_separation(site, tmp_path):
    study = conduct(site[2], Design(("lr",), 2, 1, seed=0))
    blocks = study.protocols["blocks"]
    aurocs = {(b, p): found["figures"]["lr"]["auroc"].value for b in blocks for p, found in blocks[b].items()}
    assert aurocs["labs", "hindsight"] > 0.95 > 0.7 > aurocs["labs", "point in time"]
    assert aurocs["diagnoses", "hindsight"] > 0.68 > aurocs["diagnoses", "point in time"]
    diagnoses = study.protocols["diagnoses"]
    assert diagnoses["is_penalised"]
    assert max(diagnoses["rows"], key=lambda row: row["weight"].value)["label"][0] == ARREST
    write_outputs(study, tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("Synthetic data.", "AUROC with hindsight", "with Firth", "Lactate (mmol/L)"))


def test_each_block_has_its_own_inputs_alone(site):
    cohort = site[2]
    labs, diagnoses = (ed_paper.block_of(cohort.hindsight, block, cohort.lab_items) for block in ed_paper.BLOCKS)
    assert (len(labs.terms), len(diagnoses.values), labs.rows["hours_since_arrival"].max()) == (0, 0, 0)
    assert len(ed_paper.block_of(cohort.hindsight, "labs", [])) == 0


def test_a_large_warehouse_is_sampled_by_whole_patients(site):
    workspace, _, whole = site
    cohort = read_cohort(workspace, AS_OF, 200, seed=0)
    assert (len(cohort.snapshots), len(cohort.hindsight)) == (200, 200)
    assert len(set(cohort.snapshots.patients)) * len(whole.snapshots) == 200 * len(set(whole.snapshots.patients))
    assert "random sample" in cohort.notes[-1]


def test_one_site_cannot_be_held_out(site):
    with pytest.raises(EdriskError, match="this workspace has one"):
        study("-w", site[0].root, "--by-site")


def test_a_history_without_rows_is_too_small(site):
    with pytest.raises(EdriskError, match="A study needs 10"):
        study("-w", site[0].root, "--as-of", "2025-01-01T00:10")


def test_two_sites_that_share_patients_never_learn_from_them(site, tmp_path):
    """The second site has the first 100 visits of the first, and 100 more of patients of its own."""
    root = tmp_path / "w"
    shutil.copytree(site[0].root, root)
    shutil.copytree(root / "warehouse", root / "east")
    (path,) = (root / "east").glob("emg_visit.*")
    own = pl.when(pl.int_range(pl.len()) >= 100).then(pl.col("patient_id") + "E").otherwise("patient_id")
    visits = pl.read_parquet(path).sort(pl.col("visit_id").str.slice(1).cast(int))
    visits[:200].with_columns(patient_id=own).write_parquet(path)
    with (root / "edrisk.toml").open("a", encoding="utf-8") as settings:
        settings.write('\n[sources.east]\nlocation = "east"\n')
    cohort = read_cohort(Workspace(root), AS_OF, None, seed=0)
    splits, notes = site_splits(cohort)
    learned = {name: cohort.snapshots.rows.filter(split.is_train) for name, split in splits.items()}
    assert set(learned["east"]["patient_id"]) == {f"P{n}" for n in range(50, 150)}
    assert set(learned["main"]["patient_id"]) == {f"P{n}E" for n in range(50, 100)}
    assert notes[0].startswith("50 patients")
