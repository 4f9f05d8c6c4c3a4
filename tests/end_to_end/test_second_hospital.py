"""A model is exported, imported at another hospital, validated there, and scores its nights."""

import json
import re
import zipfile
from datetime import timedelta
from io import BytesIO

import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from edrisk.analysts.query import query
from edrisk.commands.models import export, import_file, models
from edrisk.commands.train import validate
from edrisk.core.errors import EdriskError
from edrisk.synthetic import warehouse
from edrisk.workspace.versions import exchange, promotions
from edrisk.workspace.versions.card import read_card, read_evidence, versions
from tests.demo_site import LAST_NIGHT, TRAINED_AT, create_workspace, run_night, synthetic_tables

pytestmark = pytest.mark.drill
AS_OF = (LAST_NIGHT - timedelta(days=1)).isoformat()


def other_hospital(visits):
    """It charts no saturation, and has ids of its own."""
    tables = warehouse.generate(visits, seed=7, until=LAST_NIGHT.replace(tzinfo=None), days=visits // 20)
    tables["emg_observation"] = tables["emg_observation"].filter(~pl.col("item").str.contains("(?i)saturation|spo2"))
    ids = pl.col("^(visit|patient)_id$")
    return {name: table.with_columns(ids + "-b") for name, table in tables.items()}


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    (version,), path = versions(trained), tmp_path_factory.mktemp("export") / "model.zip"
    export(trained.root, version, path)
    return version, path


@pytest.fixture(scope="module")
def second(exported, tmp_path_factory):
    version, path = exported
    workspace = create_workspace(tmp_path_factory.mktemp("second"), other_hospital(2_400))
    import_file(workspace.root, str(path))
    with pytest.raises(EdriskError, match=f"edrisk validate {version}"):
        models(workspace.root, "promote", version, "trying", None)
    with pytest.raises(EdriskError, match="knows no site"):
        models(workspace.root, "claim", version, "trying", None)
    validate(workspace.root, version, None, AS_OF)
    return workspace, read_card(workspace, versions(workspace)[-1])


@pytest.mark.xdist_group("second hospital")
def test_an_export_holds_no_id_arrival_time_or_setting_of_the_site(exported):
    visits = synthetic_tables()["emg_visit"]
    with zipfile.ZipFile(exported[1]) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    text = " ".join(
        pl.read_parquet(BytesIO(content)).write_json() if name.endswith(".parquet") else content.decode("latin-1")
        for name, content in files.items()
    )
    assert not set(re.findall(r"[\w-]+", text)) & {*visits["visit_id"], *visits["patient_id"].drop_nulls()}
    assert not set(re.findall(r"\d{4}-\d\d-\d\dT\d\d:\d\d", text)) & (
        set(visits["arrived_at"].dt.strftime("%FT%H:%M")) - {TRAINED_AT.strftime("%FT%H:%M")}
    )
    assert json.loads(files["model.json"])["sites"] == {}
    assert "evidence.json" not in files
    assert {word for line in re.findall(r"feature_infos=(.*)", text) for word in line.split()} == {"none"}


@pytest.mark.xdist_group("second hospital")
def test_the_adapted_version_is_judged_on_patients_that_its_adaptation_did_not_see(exported, second):
    workspace, card = second
    scores = query(workspace, "SELECT * FROM test_scores JOIN (FROM events SELECT visit_id, kind) USING (visit_id)")
    assert set(scores["kind"]) <= {"rescue", "death"}
    scores = query(workspace, "FROM test_scores")
    before, after = (scores.filter(model_version=version) for version in (exported[0], card.version))
    arrivals = other_hospital(2_400)["emg_visit"].filter(pl.col("visit_id").is_in(after["visit_id"].implode()))
    assert arrivals["arrived_at"].min() > card.learned_through.replace(tzinfo=None)
    assert 0.4 < len(after) / len(before) < 0.6
    assert card.tested("auroc") == pytest.approx(roc_auc_score(after["has_event"], after["risk"]))

    transfer = read_evidence(workspace, card.version)["transfer"]
    for name, rows in (("whole", before), ("adapted", after)):
        ratio = rows["has_event"].sum() / rows["risk"].sum()
        assert transfer[name]["observed_over_predicted"][0] == pytest.approx(ratio)
    assert transfer["lacking"] == ["oxygen saturation"]
    assert any("Oxygen saturation" in warning for warning in card.warnings)
    assert "Before and after the adaptation" in (workspace.reports / "models" / f"{card.version}.html").read_text()


@pytest.mark.xdist_group("second hospital")
def test_the_adapted_version_scores_nights_as_its_replay_did(second):
    workspace, card = second
    if card.version not in promotions.in_service(workspace):
        models(workspace.root, "promote", card.version, "approved", None)
    night = run_night(workspace)
    assert set(night["model_version"]) == {card.version}
    assert night["risk_lr"].count() == night["risk"].count() > 10
    assert not night["data_warning"].str.contains("(?i)saturation").any()


@pytest.mark.xdist_group("second hospital")
def test_a_small_hospital_gets_a_provisional_adaptation(exported, tmp_path):
    workspace = create_workspace(tmp_path, other_hospital(300))
    import_file(workspace.root, str(exported[1]))
    validate(workspace.root, exported[0], None, AS_OF)
    card = read_card(workspace, versions(workspace)[-1])
    assert card.provisional
    assert not promotions.in_service(workspace)
    models(workspace.root, "promote", card.version, "approved", None)
    night = run_night(workspace).drop_nulls("risk")
    assert night["is_extrapolated"].all()
    assert night["risk_lr"].count() == 0
    export(workspace.root, card.version, tmp_path / "again.zip")
    with zipfile.ZipFile(tmp_path / "again.zip") as archive:
        assert "was provisional" in json.loads(archive.read("model.json"))["warnings"][0]


@pytest.mark.xdist_group("second hospital")
@pytest.mark.parametrize("zone", ["UTC", "America/Los_Angeles"])
def test_a_model_is_never_judged_on_the_history_that_it_learned_from_even_under_other_ids(exported, tmp_path, zone):
    renamed = {
        name: rows.with_columns(pl.col("^(visit|patient)_id$") + "-x") for name, rows in synthetic_tables().items()
    }
    workspace = create_workspace(tmp_path, renamed)
    workspace.config.write_text(workspace.config.read_text().replace('timezone = "UTC"', f'timezone = "{zone}"'))
    import_file(workspace.root, str(exported[1]))
    with pytest.raises(EdriskError, match="has learned from this history"):
        validate(workspace.root, exported[0], None, (TRAINED_AT - timedelta(days=1)).isoformat())
    assert versions(workspace) == [exported[0]]


def test_a_new_site_is_validated_while_the_others_keep_their_model(workspace):
    (version,) = versions(workspace)
    warehouse.write(other_hospital(300), workspace.root / "north")
    workspace.config.write_text(workspace.config.read_text() + '\n[sources.north]\nlocation = "north"\n')
    with pytest.raises(EdriskError, match="--site with one of main, north"):
        validate(workspace.root, version, None, AS_OF)
    validate(workspace.root, version, "north", AS_OF)
    adapted = versions(workspace)[-1]
    models(workspace.root, "promote", adapted, "approved", None)
    assert set(run_night(workspace, site="north")["model_version"]) == {adapted}
    assert set(run_night(workspace, site="main")["model_version"]) == {version}


@pytest.mark.xdist_group("second hospital")
def test_a_faulty_file_is_refused_by_name_and_stores_nothing(exported, tmp_path, monkeypatch):
    workspace = create_workspace(tmp_path / "workspace", {})
    whole = exported[1].read_bytes()
    (cut := tmp_path / "cut.zip").write_bytes(whole[: len(whole) // 2])
    with zipfile.ZipFile(exported[1]) as source, zipfile.ZipFile(edited := tmp_path / "edited.zip", "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b'"slope_": ', b'"slope_": 1'))
    with zipfile.ZipFile(other := tmp_path / "other.zip", "w") as target:
        target.writestr("notes.txt", "hello")
    for path, cause in ((cut, "cut short"), (edited, "edited"), (other, "no model.json"), (tmp_path / "x", "no file")):
        with pytest.raises(EdriskError, match=cause) as error:
            import_file(workspace.root, str(path))
        assert path.name in str(error.value)
    monkeypatch.setattr(exchange, "MOST_BYTES", 1_000)
    with pytest.raises(EdriskError, match="more than a model may"):
        import_file(workspace.root, str(exported[1]))
    assert not versions(workspace)
    assert not any(workspace.staging.iterdir())
