import random

import polars as pl
import pytest

from edrisk.schemas.source import TABLES
from tests.snapshots.plain import plain_snapshots
from tests.snapshots.timeline import at, fill_visit, random_timeline

SEEDS = range(4)
LOOKS_AHEAD = ("has_event", "event_at", "departed_at")


def keyed(snapshots):
    built = {}
    values, terms = (part.partition_by("snapshot", as_dict=True) for part in (snapshots.values, snapshots.terms))
    for row in snapshots.rows.to_dicts():
        key = (row.pop("snapshot"),)
        built[row["visit_id"], row["landmark"]] = {
            "fields": row,
            "values": {v["item"]: v for v in values.get(key, snapshots.values.clear()).drop("snapshot").to_dicts()},
            "terms": set(terms.get(key, snapshots.terms.clear()).select("kind", "term").rows()),
        }
    return built


@pytest.mark.parametrize("seed", SEEDS)
def test_the_sql_agrees_with_plain_python(seed, tmp_path):
    world, as_of = random_timeline(seed), [300, 20_000][seed % 2]
    built, expected = keyed(world.snapshots(tmp_path, as_of)), plain_snapshots(world.tables, as_of)

    assert built.keys() == expected.keys()
    assert sum(snapshot["fields"]["has_event"] for snapshot in expected.values()) > 10
    for key, plain in expected.items():
        assert {name: built[key]["fields"][name] for name in plain["fields"]} == pytest.approx(plain["fields"]), key
        assert built[key]["terms"] == plain["terms"], key
        assert built[key]["values"].keys() == plain["values"].keys(), key
        for item, course in plain["values"].items():
            assert {name: built[key]["values"][item][name] for name in course} == pytest.approx(course, abs=1e-4), key


@pytest.mark.parametrize("seed", SEEDS)
def test_row_order_changes_nothing(seed, tmp_path):
    world = random_timeline(seed)
    before = keyed(world.snapshots(tmp_path / "before"))
    for rows in world.tables.values():
        random.Random(seed).shuffle(rows)
    assert keyed(world.snapshots(tmp_path / "after")) == before


def rewrite_future(world, cut, chance):
    """Add, change and delete what is stamped after the hour `cut`."""
    for name in ("lab_result", "emg_observation", "emg_order"):
        kept = []
        for row in world.tables[name]:
            if max(row.get(column) or 0 for column in TABLES[name].columns if column.endswith("_at")) <= cut:
                kept.append(row)
            elif chance.random() < 0.5:
                kept.append(row | {"value": "5.5", "clinical_record": chance.choice(["CPR started", "sepsis"])})
        world.tables[name] = kept
    for visit in list(world.tables["emg_visit"]):
        for time, column, value in [
            ("diagnosed_at", "diagnosis", "myocardial infarction"),
            ("triaged_at", "triage_level", "1"),
            ("departed_at", "departed_at", cut + chance.randint(1, 40)),
        ]:
            if visit[time] > cut and visit["arrived_at"] <= cut:
                visit[column] = value
        fill_visit(world, visit["visit_id"], cut + 1, 5, chance)
        # Taken before the cut, but known only after it.
        world.lab(visit["visit_id"], "potassium", 8.8, cut - chance.randrange(3), cut + 1)
        world.observation(visit["visit_id"], "heart rate", 199, cut - chance.randrange(3), cut + 1)
        world.order(visit["visit_id"], "adrenaline", cut - 1, cut + 1, "medication")
        world.visit(
            f"new-{visit['visit_id']}", cut + 1, cut + 3, visit["patient_id"], diagnosis="copd", diagnosed_at=cut + 2
        )


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_stamped_after_a_moment_changes_its_features(seed, tmp_path):
    world = random_timeline(seed)
    before = world.snapshots(tmp_path / "before")
    # A cut that is some snapshot's very moment tests the boundary too.
    cut = sorted(visit["arrived_at"] for visit in world.tables["emg_visit"])[40 + 10 * seed] + 2
    rewrite_future(world, cut, random.Random(seed))
    after = world.snapshots(tmp_path / "after")

    def features(snapshots, is_wanted):
        built = keyed(snapshots.take(snapshots.rows.select(is_wanted).to_series().to_numpy()))
        for snapshot in built.values():
            for name in LOOKS_AHEAD:
                del snapshot["fields"][name]
        return built

    is_past = pl.col("moment") <= at(cut)
    old, new = features(before, is_past), features(after, is_past)
    # An event that was recorded late still decides who is event-free, so a few snapshots may come or go.
    shared = old.keys() & new.keys()
    assert len(shared) > 0.9 * len(old) > 50
    assert {key: new[key] for key in shared} == {key: old[key] for key in shared}
    assert features(before, ~is_past) != features(after, ~is_past)
