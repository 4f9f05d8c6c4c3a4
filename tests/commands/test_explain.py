import re
import shutil
from datetime import timedelta

import polars as pl
import pytest

from edrisk.commands.explain import explain
from edrisk.runner.begin import begin_night
from edrisk.runner.execute import complete
from edrisk.schemas.stage_order import NIGHT
from edrisk.workspace.folder import Workspace
from tests.demo_site import LAST_NIGHT
from tests.safety.ward import Ward

pytestmark = pytest.mark.slow
EARLIER = LAST_NIGHT - timedelta(hours=1.5)
DYING = {"HR": 190, "BP": "55/30", "RR": 45, "SpO2": 60, "Temperature": 29, "GCS": 4}


@pytest.fixture(scope="module")
def site(trained, tmp_path_factory):
    """Two published nights of one ward, with a half-edited prior in the workspace."""
    workspace = Workspace(shutil.copytree(trained.root, tmp_path_factory.mktemp("explain") / "workspace"))
    ward = Ward().admit("well").admit("worse").chart("worse", "Pulse", "AF 185").lab("worse", "Lithium", 4, "mmol/L")
    ward.admit("unread").lab("unread", "K", "haemolysed\x1b[2J").admit("shared").admit("shared", patient_id="another")
    ward.admit("dying")
    for item, value in DYING.items():
        ward.chart("dying", item, value)
    for item in ("K", "Sodium", "Glucose", "Lactate", "Haemoglobin"):
        ward.lab("dying", item, "clotted")
    ward.write(workspace)
    (workspace.rules / "priors.toml").write_text("[items.lactate")
    for as_of in (EARLIER, LAST_NIGHT):
        # The gates would rightly say that this ward is nothing like the model's site.
        complete(
            [stage for stage in NIGHT if not stage.name.startswith("gate_")], begin_night(workspace, "main", as_of)
        )
    return workspace


@pytest.fixture
def shown(site, capsys):
    def show(visit, root=site.root, **options):
        explain(root, visit, None, None, None, **options)
        return capsys.readouterr().out

    return show


def test_a_well_patient_has_no_reason_from_their_values(site, shown):
    row = pl.read_parquet(site.published("main")[LAST_NIGHT]).filter(visit_id="well").row(0, named=True)
    assert row["reason_1"] in (None, "Complaint: ankle pain")
    assert "HR 72, SBP 124, DBP 78, RR 15, SpO2 98, Temp 36.8, GCS 15" in shown("well")
    assert "No value or diagnosis has changed." in shown("well")


def test_the_sickest_patient_fits_one_screen_with_every_flag_and_warning(site, shown):
    row = pl.read_parquet(site.published("main")[LAST_NIGHT]).filter(visit_id="dying").row(0, named=True)
    notes, text = f"{row['red_flag']}; {row['data_warning']}".split("; "), shown("dying")
    assert len(notes) >= 10
    assert [note for note in notes if note not in text] == []
    assert len(text.splitlines()) <= 24


def test_what_changed_since_the_last_score(site, shown):
    before = pl.read_parquet(site.published("main")[EARLIER]).filter(visit_id="worse")["risk"].item()
    changes = shown("worse").partition("Changes")[2]
    assert re.search(rf"Up from ({before:.2%}|under 0.01%) \(.*\) at 2026-03-01 00:30 UTC", changes)
    assert "Red flag then: none" in changes
    assert "Heart rate from 72 to 185 /min" in changes
    assert "Lithium 4 mmol/L (new)" in changes


@pytest.mark.parametrize("in_full", [False, True])
def test_the_entries_behind_a_flag_and_a_warning_are_shown_as_charted(shown, in_full):
    assert re.search(r"Heart rate 185 /min.*Pulse.*AF 185.*2026-03-01 01:30", shown("worse", in_full=in_full))
    assert re.search(r"Potassium.*K.*haemolysed \[2J.*2026-03-01 01:00", shown("unread", in_full=in_full))


@pytest.mark.parametrize("in_full", [False, True])
def test_an_unscored_visit_says_why_it_has_no_risk(shown, in_full):
    text = shown("shared", in_full=in_full)
    assert "Several patients have this visit id" in text
    assert "may well be in the department" in text


def test_tonight_is_explained_whatever_became_of_the_night_before(site, shown, tmp_path):
    copy = Workspace(shutil.copytree(site.root, tmp_path / "copy"))
    earlier = copy.published("main")[EARLIER]
    (copy.runs / pl.read_parquet(earlier)["run_id"][0] / "contributions.parquet").write_text("cut off")
    assert "The values cannot be compared" in shown("worse", copy.root)
    earlier.write_text("cut off")
    assert "an earlier night's file is damaged" in shown("worse", copy.root)
    shutil.rmtree(copy.runs)
    assert re.search(r"Red flag .*Heart rate 185(?s:.*)record has been deleted", shown("worse", copy.root))
