import random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from edrisk.schemas.source import TABLES
from edrisk.snapshots import build
from tests.snapshots.plain import plain_snapshots
from tests.snapshots.timeline import LANDMARKS, OUTCOME, at, fill_visit, random_timeline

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


def test_a_training_finds_the_same_courses_as_a_night(tmp_path, monkeypatch):
    world, chance = random_timeline(0), random.Random(0)
    for visit in world.tables["emg_visit"]:
        for _ in range(chance.randrange(5)):
            taken = visit["arrived_at"] + chance.randrange(-30, 8)
            item, value = (
                chance.choice(["glucose", "unlisted"]),
                chance.choice(["<2", ">30", "5.123", "HI", "negative"]),
            )
            world.lab(visit["visit_id"], item, value, taken, taken + chance.choice([0, 1, 4]))
    with world.cleaned(tmp_path, 20_000) as db:
        build.choose_landmarks(db, at(20_000), LANDMARKS, OUTCOME)
        monkeypatch.setattr(build, "FEWEST_PER_REPEATED_VISIT", 100)
        grouped = build.at_moments(db, "main").values
        monkeypatch.setattr(build, "FEWEST_PER_REPEATED_VISIT", 0)
        monkeypatch.setattr(build, "ROWS_AT_ONCE", 150)
        in_bulk = build.at_moments(db, "main").values

    assert all(
        part[name].count() for _, part in grouped.group_by(pl.col("count") > 1) for name in ("bound", "category")
    )
    assert_frame_equal(in_bulk, grouped, check_exact=True, check_row_order=False)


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
