"""A stored model's risks mean the same whatever happens to the workspace, and an audit can always see them."""

import re
import shutil

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from edrisk.commands.explain import explain
from edrisk.core.errors import EdriskError
from edrisk.workspace import records
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions import checksums
from edrisk.workspace.versions.card import versions
from tests.demo_site import LAST_NIGHT, run_night
from tests.evaluation.cohorts import copy_model, edit, forget_heart_rate

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def plain(trained, tmp_path_factory):
    """A workspace with one night, and what it published."""
    workspace = Workspace(shutil.copytree(trained.root, tmp_path_factory.mktemp("plain") / "workspace"))
    return workspace, run_night(workspace)


def assert_same_risks(table, other):
    assert table["risk"].count() > 10
    assert_frame_equal(table.drop("run_id"), other.drop("run_id"), check_exact=True)


def recorded(workspace, table, name):
    return pl.read_parquet(workspace.runs / table["run_id"][0] / f"{name}.parquet")


def steps(workspace, table):
    return {step.stage: step.counts for step in records.read_record(workspace, table["run_id"][0]).steps}


def rewrite(workspace, table, **columns):
    path = workspace.root / "warehouse" / f"{table}.parquet"
    pl.read_parquet(path).with_columns(**columns).write_parquet(path)


def test_new_settings_and_rules_and_a_broken_waiting_model_leave_the_night_as_it_was(workspace, plain, caplog):
    edit(workspace.config, 'horizon = "72h"', 'horizon = "6h"')
    edit(workspace.rules / "events.toml", '"arrest", "arrested", ', '"chest pain", "fever", "arrest", "arrested", ')
    forget_heart_rate(workspace.rules)
    (workspace.rules / "synonyms.csv").write_text("synonym,term\n")
    copy_model(workspace, "9-waiting")
    shutil.rmtree(workspace.models / "9-waiting" / "scorer")
    table = run_night(workspace)
    assert_same_risks(table, plain[1])
    assert steps(workspace, table)["shadow"] == {"failed": 1}
    assert "9-waiting was not scored" in caplog.text
    assert not (workspace.runs / table["run_id"][0] / "shadow_scores.parquet").exists()


def test_the_waiting_model_is_scored_through_its_own_rules(workspace, plain):
    (current,) = versions(workspace)
    copy_model(workspace, "9-waiting")
    # The model in service now reads potassium differently, so only a second cleaning gives the original risks.
    edit(workspace.models / current / "rules" / "items.toml", "[items.potassium]", "[items.kalium]")
    checksums.record(workspace.models / current)
    table = run_night(workspace)
    original = recorded(*plain, "model_scores").drop("run_id", "model_version")
    shadow = recorded(workspace, table, "shadow_scores")
    assert_frame_equal(shadow.drop("run_id", "model_version"), original, check_exact=True)
    assert not recorded(workspace, table, "model_scores")["risk"].equals(original["risk"])
    assert (set(shadow["model_version"]), set(table["model_version"])) == ({"9-waiting"}, {current})


def test_a_mapping_feeds_a_renamed_and_rescaled_test_to_the_existing_model(workspace, plain, capsys):
    number = pl.col("value").cast(float, strict=False)
    is_changed = (pl.col("item") == "Creatinine") & number.is_not_null()
    changes = {"item": pl.lit("CRE-X2"), "unit": pl.lit("kU"), "value": (number / 8).cast(str)}
    rewrite(workspace, "lab_result", **{k: pl.when(is_changed).then(v).otherwise(k) for k, v in changes.items()})
    mapping = {"label": "CRE-X2", "unit": "kU", "as_label": "Creatinine", "as_unit": "µmol/L", "factor": 8}
    lines = "".join(f"{key} = {value!r}\n" for key, value in mapping.items())
    edit(workspace.config, "[outcome]", f"[[sources.main.item_mappings]]\n{lines}\n[outcome]")
    table = run_night(workspace)
    assert_same_risks(table, plain[1])
    assert "creatinine" in recorded(workspace, table, "snapshots/values")["item"]
    (kept,) = records.read_record(workspace, table["run_id"][0]).settings.sources["main"].item_mappings
    assert kept.model_dump() == mapping
    explain(workspace.root, table["visit_id"][0], None, None, None, in_full=True)
    assert re.search(r"CRE-X2 +kU +Creatinine", capsys.readouterr().out)


def test_explain_tells_measured_from_imputed_and_its_contributions_give_the_risk(plain, cli):
    workspace, table = plain
    row = table.filter(pl.col("n_imputed") > 0, pl.col("n_measured") > 0, pl.col("risk") > 0).row(0, named=True)
    text = cli("explain", "-w", workspace.root, row["visit_id"], "--as-of", "2026-03-01", "--all").stdout
    assert f"{row['risk']:.6f}" in text
    assert f"Sum, which is a risk of {row['risk']:.2%}" in text

    def rows_under(title):
        return text.split(f"\n{title}")[1].split("\n\n")[0].splitlines()[3:]

    assert len(rows_under("Not measured")) == row["n_imputed"]
    assert sum("unknown to the model" not in line for line in rows_under("Measured")) == row["n_measured"]


def test_explain_still_shows_the_first_publication_after_a_correction_and_a_rerun(plain, tmp_path, capsys):
    workspace = Workspace(shutil.copytree(plain[0].root, tmp_path / "workspace"))
    first, gone = plain[1].head(2).iter_rows(named=True)

    def shown(row, run_id=None):
        explain(workspace.root, row["visit_id"], LAST_NIGHT.isoformat(), None, run_id, in_full=True)
        return capsys.readouterr().out

    before = shown(first)
    is_wrong = (pl.col("visit_id") == first["visit_id"]) & (pl.col("item") == "Heart rate")
    rewrite(workspace, "emg_observation", value=pl.when(is_wrong).then(pl.lit("187")).otherwise("value"))
    for table in ("emg_visit", "lab_master", "emg_order", "emg_observation"):
        rewrite(workspace, table, visit_id=pl.col("visit_id").replace(gone["visit_id"], "corrected"))
    second = run_night(workspace).filter(visit_id=first["visit_id"]).row(0, named=True)
    shutil.rmtree(workspace.root / "warehouse")

    assert second["risk"] != first["risk"]
    assert re.search(r"Heart rate +187 ", shown(first))
    assert re.search(rf"{first['run_id']}.* replaced .*\n.*{second['run_id']}.* stands", shown(first))
    assert before.split("\n", 2)[2] in shown(first, first["run_id"])
    assert "since replaced" in shown(gone)
    assert "not listed" in shown(gone)


def test_explain_refuses_another_night_without_naming_the_visit(plain):
    workspace, table = plain
    for visit_id, as_of in [("no-such-visit", None), (table["visit_id"][0], "2026-02-28")]:
        with pytest.raises(EdriskError, match="No published night") as refusal:
            explain(workspace.root, visit_id, as_of, None, None)
        assert visit_id not in str(refusal.value)
