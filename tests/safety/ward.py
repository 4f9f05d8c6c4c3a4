"""A department written chart by chart, and the night that a trained workspace publishes for it."""

from datetime import timedelta

import polars as pl

from edrisk.runner.begin import begin_night
from edrisk.runner.cleanup import withdraw
from edrisk.runner.execute import execute_all
from edrisk.schemas.source import TABLES
from edrisk.schemas.stage_order import NIGHT
from edrisk.workspace import artifacts
from tests.demo_site import LAST_NIGHT

WELL = {
    "Heart rate": 72,
    "Blood pressure": "124/78",
    "Respiratory rate": 15,
    "SpO2": 98,
    "Temperature": 36.8,
    "GCS": 15,
}


def ago(hours):
    """A number is hours before the as-of. Anything else is written as it is."""
    return f"{LAST_NIGHT - timedelta(hours=hours):%F %T}" if isinstance(hours, int | float) else hours


class Ward:
    def __init__(self):
        self.tables = {name: [] for name in TABLES}

    def admit(self, visit, vitals=WELL, **row):
        """A well woman of 30, who came two hours ago."""
        usual = {"visit_id": visit, "patient_id": f"of {visit}", "arrived_at": 2, "sex": "F", "age": 30}
        self.tables["emg_visit"].append(usual | {"triage_level": 4, "complaint": "ankle pain"} | row)
        for item, value in vitals.items():
            self.chart(visit, item, value, at=1.9)
        return self

    def chart(self, visit, item, value, unit=None, at=0.5, **row):
        row = {"visit_id": visit, "item": item, "value": value, "unit": unit, "observed_at": at} | row
        self.tables["emg_observation"].append(row)
        return self

    def lab(self, visit, item, value, unit=None, at=1, resulted=0.5, specimen=None, test=None):
        if test is None or all(row["test_id"] != test for row in self.tables["lab_master"]):
            test = test or f"T{len(self.tables['lab_master'])}"
            row = {"test_id": test, "visit_id": visit, "collected_at": at, "specimen": specimen}
            self.tables["lab_master"].append(row)
        row = {"test_id": test, "item": item, "value": value, "unit": unit, "resulted_at": resulted}
        self.tables["lab_result"].append(row)
        return self

    def order(self, visit, text, at=1, **row):
        order = {"order_id": f"O{len(self.tables['emg_order'])}", "visit_id": visit, "clinical_record": text}
        self.tables["emg_order"].append(order | {"ordered_at": at} | row)
        return self

    def write(self, workspace):
        folder = workspace.root / "ward"
        folder.mkdir(exist_ok=True)
        for name, rows in self.tables.items():
            columns = [column for column in TABLES[name].columns if column != "triaged_at"]
            cells = [[ago(row.get(c)) if c.endswith("_at") else row.get(c) for c in columns] for row in rows]
            texts = [[None if cell is None else str(cell) for cell in row] for row in cells]
            pl.DataFrame(texts, dict.fromkeys(columns, pl.String), orient="row").write_csv(folder / f"{name}.csv")
        workspace.config.write_text("[sources.main]\nlocation = 'ward'\n")

    def night(self, workspace):
        self.write(workspace)
        return {row["visit_id"]: row for row in risks_without_gates(workspace).to_dicts()}


def risks_without_gates(workspace):
    """A ward full of extremes is nothing like the site that the model knows, and its gates would rightly say so."""
    run = begin_night(workspace, "main", LAST_NIGHT)
    try:
        stages = NIGHT[: [stage.name for stage in NIGHT].index("score") + 1]
        execute_all([stage for stage in stages if not stage.name.startswith("gate_")], run)
        return artifacts.RISKS.read(run)
    finally:
        withdraw(run)
