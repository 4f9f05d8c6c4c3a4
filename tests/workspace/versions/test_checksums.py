import csv
import json
import re
import shutil
from datetime import timedelta

import pytest

from edrisk.commands.backfill import backfill
from edrisk.commands.models import models
from edrisk.core.errors import DamagedFile
from edrisk.runner.begin import begin_night
from edrisk.runner.execute import execute
from edrisk.stages.shadow import shadow
from edrisk.workspace.records import read_record
from edrisk.workspace.versions import checksums, promotions, store
from edrisk.workspace.versions.card import changed_rules, verified_card, versions
from edrisk.workspace.versions.files import CARD, CHECKSUMS
from tests import damages
from tests.demo_site import LAST_NIGHT, run_night
from tests.evaluation.cohorts import copy_model
from tests.runner import toys

pytestmark = pytest.mark.slow


@pytest.fixture
def folder(workspace):
    return workspace.models / versions(workspace)[0]


@pytest.fixture
def released(folder):
    """The model as release 0.1.0 would have stored it."""
    (folder / CHECKSUMS).unlink()
    for name in ("red_flags.toml", "priors.toml"):
        (folder / "rules" / name).unlink()
    card = json.loads((folder / CARD).read_text("utf-8"))
    del card["has_checksums"]
    (folder / CARD).write_text(json.dumps(card), "utf-8")
    return folder


def one_of_each_kind(folder):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())[::-1]
    return {re.sub(r"^\d+", "", path.name): path for path in paths}.values()


def naming(path):
    return pytest.raises(DamagedFile, match=re.escape(str(path)))


def change_the_calibration(folder):
    path = folder / "scorer" / "estimator.json"
    text, changes = re.subn(r'("intercept_": -?)\d', r"\g<1>9", path.read_text("utf-8"))
    assert changes
    path.write_text(text, "utf-8")
    store._load.cache_clear()
    return path


def test_any_damaged_or_missing_file_is_refused_by_its_name(workspace, folder):
    recorded = json.loads((folder / CHECKSUMS).read_text())["files"]
    assert len(recorded) + 1 == sum(path.is_file() for path in folder.rglob("*"))
    for path in one_of_each_kind(folder):
        whole = path.read_bytes()
        one_digit = re.sub(rb"(?s)(.*)[1-9]", rb"\g<1>0", whole, count=1)
        for damage in (*damages.DAMAGES, type(path).unlink, lambda path, content=one_digit: path.write_bytes(content)):
            damage(path)
            with naming(path):
                verified_card(workspace, folder.name)
            path.write_bytes(whole)


def test_stray_files_do_no_harm(workspace, folder):
    for stray in (".DS_Store", "rules/.DS_Store", "rules/._events.toml", "rules/Thumbs.db", "scorer/desktop.ini"):
        (folder / stray).write_bytes(b"\0\xff")
    assert toys.night(workspace).id == toys.publisher(workspace)
    assert changed_rules(folder / "rules", workspace.rules) == []


def test_every_use_of_a_damaged_model_is_refused(workspace, folder):
    waiting = workspace.models / copy_model(workspace, "9-second").version
    begun = begin_night(workspace, "main", LAST_NIGHT)
    path, other = change_the_calibration(folder), change_the_calibration(waiting)
    with naming(path):
        begin_night(workspace, "main", LAST_NIGHT)
    (record,) = (read_record(workspace, run.name) for run in workspace.runs.glob("*-main-*"))
    assert (record.status, str(path) in record.message) == ("failed", True)
    with naming(path):
        execute(toys.SCORE, begun, "main")
    with naming(path):
        backfill(workspace.root, "2026-02-27", "2026-02-28")
    with naming(other):
        models(workspace.root, "promote", "9-second", None, None)
    assert shadow(begun, "main") == {"failed": 1}
    assert workspace.published("main") == {}


def test_a_released_models_broken_file_is_refused_before_a_library_aborts(workspace, released):
    for path in one_of_each_kind(released):
        whole = path.read_bytes()
        # Rules that are cut off between two lines are still rules.
        for damage in (damages.empty, damages.flip, type(path).unlink, damages.truncate)[: 4 - ("rules" in path.parts)]:
            damage(path)
            store._load.cache_clear()
            with naming(path):
                promotions.usable_card(workspace, released.name)
            path.write_bytes(whole)


def test_a_released_model_must_repeat_its_risks_and_then_gets_checksums(workspace, released):
    before = {path: path.read_bytes() for path in released.rglob("*") if path.is_file()}
    run_night(workspace, LAST_NIGHT - timedelta(days=1))
    assert all(path.read_bytes() == content for path, content in before.items())
    checksums.verify(released)

    (released / CHECKSUMS).unlink()
    promotions.usable_card(workspace, released.name)
    with naming(change_the_calibration(released)):
        begin_night(workspace, "main", LAST_NIGHT)
    assert not checksums.are_recorded(released)


def test_rules_change_only_with_what_they_say(trained, tmp_path):
    rules = shutil.copytree(trained.rules, tmp_path / "rules")
    (rules / "red_flags.toml").write_text("edited = true")
    (rules / "events.toml").write_text("\ufeff# Ours.\n" + (rules / "events.toml").read_text("utf-8"), "utf-8")
    synonyms = rules / "synonyms.csv"
    with synonyms.open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file))
    with synonyms.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows(rows)
    assert changed_rules(trained.rules, rules) == []
    synonyms.write_bytes(synonyms.read_bytes() + b"gone all wobbly;dizziness\r\n")
    assert changed_rules(trained.rules, rules) == ["synonyms.csv"]
