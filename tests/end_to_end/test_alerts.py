"""Alerts and patient columns, from a source's rows to the views."""

from datetime import timedelta

import polars as pl
import pytest

from edrisk.analysts.query import query
from edrisk.commands.check.command import check
from edrisk.core.errors import EdriskError
from edrisk.runner.begin import begin_night
from edrisk.runner.execute import complete
from edrisk.schemas.stage_order import NIGHT
from edrisk.workspace import alerts
from tests.demo_site import LAST_NIGHT
from tests.safety.ward import Ward

pytestmark = pytest.mark.slow
BED = "<b>Bay 7</b>"


def test_staff_are_told_once_and_can_find_the_patient(workspace, capsys, caplog):
    ward = Ward().admit("sick", complaint="chest pain", triage_level=2).chart("sick", "SpO2", 70, at=1.5)
    ward.lab("sick", "Potassium", 7.5, "mmol/L", at=0.6, resulted=0.5)
    ward.admit("rescued", sex="M").order("rescued", "CPR started", at=1.5).chart("rescued", "HR", 25)
    ward.admit("no id", {}, visit_id=None, age="81 y", complaint="fall").write(workspace)
    visits = workspace.root / "ward" / "emg_visit.csv"
    pl.read_csv(visits, infer_schema=False).with_columns(bed=pl.lit(BED)).write_csv(visits)
    workspace.config.write_text(workspace.config.read_text() + "show_columns = ['bed', 'nurse']\n")
    ungated = [stage for stage in NIGHT if not stage.name.startswith("gate_")]
    for as_of in (LAST_NIGHT - timedelta(hours=1), LAST_NIGHT):
        complete(ungated, begin_night(workspace, "main", as_of))

    columns, arrival = "arrived_at, age, sex, triage_level, complaint, bed", LAST_NIGHT - timedelta(hours=2)
    assert query(workspace, f"SELECT status, {columns} FROM current_risks ORDER BY visit_id").rows() == [
        ("unscored", arrival, 81, "F", 4, "fall", None),
        ("event_recorded", arrival, 30, "M", 4, "ankle pain", BED),
        ("in_department", arrival, 30, "F", 2, "chest pain", BED),
    ]
    assert query(workspace, "SELECT visit_id, flags, is_after_event, bed FROM alerts ORDER BY opened_at").rows() == [
        ("sick", "Oxygen saturation; Potassium high", False, BED),
        ("rescued", "Heart rate low", True, BED),
    ]
    notices = alerts.notices(workspace, "main")
    assert sorted(notices["visit_id", "new_flags"].rows()) == [
        ("rescued", "Heart rate low"),
        ("sick", "Oxygen saturation"),
        ("sick", "Potassium high"),
    ]

    with pytest.raises(EdriskError, match="for nurse of show_columns"):
        check(workspace.root, LAST_NIGHT.isoformat())
    assert "Bay 7" not in caplog.text + "".join(capsys.readouterr())
    for folder in (workspace.reports, workspace.runs, workspace.risk_scores, workspace.check):
        for path in folder.rglob("*.*"):
            content = str(pl.read_parquet(path).rows()).encode() if path.suffix == ".parquet" else path.read_bytes()
            assert b"Bay 7" not in content
