"""Source tables written as patients' timelines, in hours from a fixed midnight, and what the pipeline makes of them."""

import random
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cache

import polars as pl

from edrisk.clean.conventions import Conventions
from edrisk.clean.rules import Rules
from edrisk.clean.site import clean
from edrisk.core import resources
from edrisk.extract.scope import Scope
from edrisk.extract.staging import stage_source
from edrisk.runtime import engine
from edrisk.schemas.source import TABLES
from edrisk.settings.config import Outcome, Site
from edrisk.snapshots import build

LANDMARKS = ("0m", "2h", "6h", "24h", "departure")
OUTCOME = Outcome(horizon="72h", recording_lag="24h")


def at(hour):
    return None if hour is None else datetime(2025, 1, 1, tzinfo=UTC) + timedelta(hours=hour)


@cache
def rules():
    return Rules.load(resources.RULES)


class Timeline:
    def __init__(self):
        self.tables = {name: [] for name in TABLES}

    def visit(self, visit, arrived, departed=None, patient=None, **more):
        row = {"visit_id": visit, "patient_id": patient or f"P{visit}", "sex": "F", "age": "50", "triaged_at": arrived}
        self.tables["emg_visit"].append(row | {"arrived_at": arrived, "departed_at": departed} | more)

    def lab(self, visit, item, value, collected, resulted):
        test = f"T{len(self.tables['lab_master'])}-{collected}"
        self.tables["lab_master"].append({"test_id": test, "visit_id": visit, "collected_at": collected})
        result = {"test_id": test, "item": item, "value": str(value), "resulted_at": resulted}
        self.tables["lab_result"].append(result | {"unit": "mmol/L" if item == "lactate" else None})

    def observation(self, visit, item, value, observed, recorded=None):
        row = {"visit_id": visit, "item": item, "value": str(value), "observed_at": observed, "recorded_at": recorded}
        self.tables["emg_observation"].append(row)

    def order(self, visit, text, ordered, recorded=None, kind="record", **more):
        row = {"order_id": f"O{len(self.tables['emg_order'])}", "visit_id": visit, "clinical_record": text}
        self.tables["emg_order"].append(
            row | {"ordered_at": ordered, "recorded_at": recorded, "order_type": kind} | more
        )

    @contextmanager
    def cleaned(self, folder, as_of):
        (folder / "source").mkdir(parents=True, exist_ok=True)
        for name, rows in self.tables.items():
            columns = [column for column in TABLES[name].columns if column != "birth_date"]
            pl.DataFrame(
                pl.Series(column, [at(row.get(column)) for row in rows], pl.Datetime("us", "UTC"))
                if column.endswith("_at")
                else pl.Series(column, [row.get(column) for row in rows], pl.String)
                for column in columns
            ).write_parquet(folder / "source" / f"{name}.parquet")
        site, staged = Site(location="source", longest_stay="100d"), folder / "staged.duckdb"
        stage_source(site, Scope(at(as_of)), staged, site="main", base=folder, timezone="UTC")
        with engine.connect(staged) as db:
            clean(db, rules(), site, at(as_of), Conventions())
            yield db

    def snapshots(self, folder, as_of=10_000, landmarks=LANDMARKS):
        with self.cleaned(folder, as_of) as db:
            build.choose_landmarks(db, at(as_of), landmarks, OUTCOME)
            return build.at_moments(db, "main")


NUMBERS = {"potassium": (30, 60), "lactate": (5, 90), "heart rate": (400, 1500)}
ILLNESSES = ("chest pain", "diabetes", "hypertension", "fever")
DRUGS = ("aspirin", "morphine")


def random_timeline(seed):
    """Whole hours, so that ties with a moment and between rows are the rule."""
    chance, world = random.Random(seed), Timeline()
    for patient in range(60):
        arrived = chance.randrange(200)
        for number in range(chance.choice([1, 1, 2, 4])):
            visit, stay = f"V{patient}-{number}", chance.choice([1, 2, 5, 6, 7, 24, 30])
            world.visit(
                visit,
                arrived,
                arrived + stay,
                f"P{patient}",
                triage_level=str(chance.randint(1, 5)),
                triaged_at=arrived + chance.randrange(4),
                complaint=chance.choice(ILLNESSES),
                diagnosis="; ".join(chance.sample(ILLNESSES, 2)),
                diagnosed_at=arrived + chance.choice([1, 2, stay, stay + 50]),
            )
            fill_visit(world, visit, arrived, stay, chance)
            arrived += stay + chance.choice([0, 10, 60, 100, 8_700])
    return world


def fill_visit(world, visit, arrived, stay, chance):
    for _ in range(chance.randrange(25)):
        item, taken = chance.choice(list(NUMBERS)), arrived + chance.randrange(stay + 2)
        value, delay = chance.randint(*NUMBERS[item]) / 10, chance.choice([0, 0, 1, 4])
        if item == "heart rate":
            world.observation(visit, item, value, taken, chance.choice([None, taken + delay]))
        else:
            world.lab(visit, item, chance.choice([value] * 5 + ["haemolysed"]), taken, taken + delay)
    for kind, texts, share in [
        ("medication", DRUGS, 0.6),
        ("diagnosis", ILLNESSES, 0.4),
        ("record", ["CPR started"], 0.3),
    ]:
        if chance.random() < share:
            ordered = arrived + chance.choice([0, 1, 2, 6, stay, stay + 72, 74, 78])
            world.order(visit, chance.choice(texts), ordered, chance.choice([None, ordered + 3, ordered + 90]), kind)
