"""The suites, frames and results are Great Expectations' own, and it agrees with edrisk without edrisk's help."""

import logging
import random
import re
import socket
from datetime import UTC, datetime, timedelta

import pandas as pd
import polars as pl
import pytest

from edrisk.commands.gates import gates
from edrisk.core.errors import EdriskError, GateStop
from edrisk.core.resources import EXPECTATIONS
from edrisk.gates import conditions, frames, validation
from edrisk.gates.suites import shipped_checks
from edrisk.gates.verdicts import Batch
from tests.demo_site import LAST_NIGHT, create_workspace
from tests.gates import faults, plain


def shipped(suite):
    return plain.read(EXPECTATIONS / f"{suite.replace('.', '/')}.json")


def stored_verdicts(folder):
    results = [result for path in folder.glob("*.json") for result in plain.read(path)["results"]]
    return {result["expectation_config"]["meta"]["check"]: result["success"] for result in results}


def files_of(workspace):
    return {path for path in workspace.root.rglob("*") if path.is_file() and workspace.locks not in path.parents}


def unnamed_vitals(tables):
    tables["emg_observation"] = tables["emg_observation"].with_columns(
        item=pl.when(pl.int_range(pl.len()) % 4 > 0).then("item")
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "failing"),
    [
        pytest.param(faults.together(), set(), id="clean", marks=pytest.mark.drill),
        pytest.param(
            faults.together(faults.drop(faults.LABS), unnamed_vitals), {"labs_feed", "observation_unnamed"}, id="faulty"
        ),
    ],
)
def test_plain_great_expectations_gives_a_nights_verdicts_on_its_frames(
    site, tmp_path, monkeypatch, capsys, fault, failing
):
    site.suffer(fault)
    out, before, stop = tmp_path / "trial", files_of(site.workspace), ""
    try:
        gates(site.workspace.root, out, LAST_NIGHT.isoformat(), [], "scoring")
    except GateStop as error:
        stop = str(error)
    assert ("labs_feed" in stop) == bool(failing)
    assert files_of(site.workspace) == before

    theirs = {}
    for path in (out / "main").glob("*.json"):
        if plain.read(path)["expectations"]:
            theirs |= plain.verdicts(shipped(path.stem), pd.read_parquet(path.with_suffix(".parquet")))
    ours = stored_verdicts(out / "validations")
    failed = {name for name, passed in ours.items() if not passed}
    assert failed == {name for name, passed in theirs.items() if not passed}
    assert failed >= failing if failing else not failed
    of_a_night = [c for gate, known in frames.NIGHT.items() for c in shipped_checks()[gate] if c.meta.frame in known]
    assert set(ours) == {check.meta.check for check in of_a_night} <= set(theirs)
    monkeypatch.chdir(tmp_path)
    exec(plain.VALIDATE, {})
    assert capsys.readouterr().out.endswith("True\n")


@pytest.mark.slow
def test_data_docs_are_built_from_a_runs_record(site, tmp_path, caplog, monkeypatch):
    attempts = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: attempts.append(address) or [])
    site.suffer(unnamed_vitals)
    _, failed = site.night(["too_many_rejects"])
    folder = max(site.workspace.runs.iterdir()) / "validations"
    assert {name for name, passed in stored_verdicts(folder).items() if not passed} == set(failed)

    caplog.clear()
    pages = plain.data_docs(folder, tmp_path)
    assert [record.message for record in caplog.records if record.levelno >= logging.ERROR] == []
    assert set(pages) == {path.name.removesuffix(".main.json") for path in folder.iterdir()}
    assert "unexpected values found" in re.sub(r"<[^>]*>", "", pages["extraction.emg_observation"])
    assert "A red flag must lift the band" in pages["scoring.risk_scores"]
    assert failed["too_many_rejects"]["seen"] in pages["extraction"]
    assert "SYN-" not in "".join(pages.values())
    assert attempts == []


@pytest.mark.parametrize("gate", frames.GATES)
def test_every_check_of_facts_picks_the_rows_that_great_expectations_picks_and_can_fail(gate):
    checks, chance = [check for check in shipped_checks()[gate] if check.is_of_facts], random.Random(0)
    assert [check.kwargs for check in checks] == [each["kwargs"] for each in shipped(gate)["expectations"]]
    for check in checks:
        # Values on, just beside and far from each of its limits.
        choices = {column: [-9.0, 0.0, 999.0] for column in frames.of_gate(gate)[check.meta.frame]}
        choices |= {"subject": ["other"], "seen": ["Seen."]}
        for test in conditions.tests_of(conditions.without("frame", check.branches)):
            limit = test["parameter"]
            choices[test["column"]["name"]] += [limit] if isinstance(limit, str) else [limit, limit * 0.9, limit * 1.1]
        facts = [{column: chance.choice(values) for column, values in choices.items()} for _ in range(200)]
        batch = Batch(gate, [check], {check.meta.frame: facts})
        rows = batch.frame(check.meta.frame)
        ours = conditions.pick(rows.reset_index().to_dict("records"), check.branches)
        assert [fact["index"] for fact in ours] == list(validation.picked(check, rows).index)
        (verdict,) = batch.verdicts()
        assert (check.meta.check, verdict.outcome.success) == (check.meta.check, False)


NOON, HOUR = datetime(2026, 3, 1, 12), timedelta(hours=1)
AS_OF = NOON.replace(tzinfo=UTC)
SOUND_ROW = {
    **dict.fromkeys(("arrived_at", "observed_at"), NOON),
    **dict.fromkeys(("departed_at", "recorded_at", "resulted_at"), NOON + HOUR),
    **dict.fromkeys(("as_of", "scored_at"), AS_OF),
    **{"item": "Sodium", "value": "140", "is_event": "FALSE", "age": 104},
    **{"status": "departed", "risk": 0.01, "risk_band": "low"},
}
ROW_FAULTS = {
    "visit_id_missing": {"visit_id": None},
    "visit_id_repeated": {"visit_id": "0"},
    "arrival_missing": {"arrived_at": None},
    "departure_before_arrival": {"departed_at": NOON - HOUR},
    "test_id_repeated": {"test_id": "0"},
    "result_unnamed": {"item": None},
    "result_untimed": {"resulted_at": None},
    "event_flag_unreadable": {"is_event": "U"},
    "observation_unnamed": {"item": None},
    "charted_before_observed": {"recorded_at": NOON - HOUR},
    "ages_too_high": {"age": 115},
    "published_twice": {"visit_id": "0"},
    "published_risk_impossible": {"risk": 1.0},
    "published_without_risk": {"risk": None},
    "published_with_hindsight": {"status": "event_recorded"},
    "published_flag_not_high": {"red_flag": "Heart rate 25"},
    "published_low_unearned": {"data_warning": "Heart rate is missing"},
    "published_unexplained": {"risk_band": None},
    "published_after_as_of": {"scored_at": AS_OF + HOUR},
}


def test_every_check_of_rows_finds_its_own_fault_and_none_stops_a_run():
    of_rows = [(gate, check) for gate, suite in shipped_checks().items() for check in suite if not check.is_of_facts]
    assert {check.meta.check: check.severity for _, check in of_rows} == dict.fromkeys(ROW_FAULTS, "warning")
    for gate, check in of_rows:
        name, table = check.meta.check, check.meta.frame
        peers = [other for _, other in of_rows if other.meta.frame == table]
        # A source's odd row is dealt with, and needs no warning. A published one does.
        for n_faulty, failing in [(0, []), (1, [name] if gate == "scoring" else []), (30, [name])]:
            rows = [SOUND_ROW | {"visit_id": str(n), "test_id": str(n)} for n in range(40)]
            rows[40 - n_faulty :] = [row | ROW_FAULTS[name] for row in rows[40 - n_faulty :]]
            batch = Batch(gate, peers, {table: pl.DataFrame(rows, frames.TABLES[table])})
            assert [each.check.meta.check for each in batch.verdicts() if not each.passed] == failing
        suite = shipped(f"{gate}.{table}")
        suite["expectations"] = [each for each in suite["expectations"] if each["meta"]["check"] == name]
        assert plain.verdicts(suite, batch.frame(table)) == {name: False}


def test_a_trial_refuses_what_it_cannot_do_and_leaves_no_record(tmp_path):
    workspace = create_workspace(tmp_path / "workspace", {})
    for out, through, words in [
        (workspace.root, "scoring", "exists already"),
        (tmp_path / "out", "undersampling", "Its gates are extraction, snapshots"),
        (tmp_path / "out", "scoring", "edrisk train"),
    ]:
        with pytest.raises(EdriskError, match=words):
            gates(workspace.root, out, None, [], through)
    assert not workspace.runs.exists()
