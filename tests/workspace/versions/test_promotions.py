import logging
import shutil
from datetime import timedelta

import numpy as np
import pytest

from edrisk.commands.models import models
from edrisk.core.errors import EdriskError
from edrisk.runner.begin import begin_history
from edrisk.settings.config import Outcome, Training
from edrisk.stages.evaluate import _against
from edrisk.workspace.versions import promotions
from edrisk.workspace.versions.card import Comparison, changed_rules, versions
from edrisk.workspace.versions.files import CARD
from tests.demo_site import LAST_NIGHT, TRAINED_AT
from tests.evaluation.cohorts import copy_model, edit, snapshots_of

pytestmark = pytest.mark.slow


def report(workspace, version):
    return (workspace.reports / "models" / f"{version}.html").read_text(encoding="utf-8")


def test_promotion_and_rollback_record_who_and_why(workspace, cli, capsys):
    (first,) = versions(workspace)
    copy_model(workspace, "9-second")
    assert promotions.statuses(workspace) == {first: "current", "9-second": "waiting"}

    cli("models", "-w", workspace.root, "promote", "9-second")
    assert promotions.pinned(workspace, LAST_NIGHT, "UTC") == "9-second"
    assert "No longer in service: replaced" in report(workspace, first)

    models(workspace.root, "rollback", None, "Too many <b>alerts</b>", "quality team")
    assert promotions.statuses(workspace) == {first: "current", "9-second": "rolled back"}
    assert [(entry.action, entry.version) for entry in promotions.entries(workspace)] == [
        ("promote", first),
        ("promote", "9-second"),
        ("rollback", "9-second"),
    ]
    assert "by quality team: Too many &lt;b&gt;alerts" in report(workspace, "9-second")
    assert all(words in report(workspace, first) for words in ("In service.", "back in service because"))
    models(workspace.root, None, None, None, None)
    listed = capsys.readouterr().out
    assert all(words in listed for words in ("rolled back", "Too many <b>alerts</b>", "No reason was given."))


def test_a_person_can_approve_the_model_that_went_into_service_by_itself(workspace):
    (first,) = versions(workspace)
    assert "No person has approved it." in report(workspace, first)
    # Also under a service account of that name.
    for _ in range(2):
        models(workspace.root, "promote", first, "Committee of 3 March", "edrisk")
    assert (len(promotions.entries(workspace)), promotions.in_service(workspace)) == (2, [first])
    assert "A person has approved it." in report(workspace, first)


def test_wrong_decisions_are_refused_and_leave_no_entry(workspace):
    (first,) = versions(workspace)
    copy_model(workspace, "9-unsound", faults=["It is no better than chance."])
    for action, version, words in [
        ("promote", "9-unsound", "no better than chance"),
        ("promote", "../models", "There is no model"),
        ("promote", None, "Name the version"),
        ("rollback", None, "no earlier promoted model"),
        ("rollback", first, "takes no version"),
    ]:
        with pytest.raises(EdriskError, match=words):
            models(workspace.root, action, version, None, None)
    models(workspace.root, "promote", first, None, None)
    assert len(promotions.entries(workspace)) == 1
    assert promotions.shadow(workspace, LAST_NIGHT, first) is None


def test_a_damaged_model_stops_neither_a_night_nor_its_own_rollback(workspace):
    (first,) = versions(workspace)
    copy_model(workspace, "9-second")
    copy_model(workspace, "9-third")
    promotions.promote(workspace, "9-second", "Approved.")
    for version in ("9-second", "9-third"):
        (workspace.models / version / CARD).write_text("{}")
    models(workspace.root, "rollback", None, None, None)
    assert promotions.pinned(workspace, LAST_NIGHT, "UTC") == first
    assert promotions.shadow(workspace, LAST_NIGHT, first) is None


def test_the_shadow_is_the_newest_model_that_does_not_know_the_nights_future(workspace):
    (first,) = versions(workspace)
    copy_model(workspace, "9-a")
    copy_model(workspace, "9-b", as_of=TRAINED_AT + timedelta(days=7))
    assert [promotions.shadow(workspace, night, first) for night in (TRAINED_AT, LAST_NIGHT)] == ["9-a", "9-b"]


def test_automatic_promotion_needs_every_condition(workspace):
    (first,) = versions(workspace)
    passed = Comparison(version=first, verdict="It predicts better.", passes=True)
    card = copy_model(workspace, "9-second", training=Training(promotion="auto"), comparison=passed, warnings=[])
    assert promotions.automatic_reason(workspace, card) == "It predicts better."
    for change in [
        {"training": Training()},
        {"faults": ["It is badly calibrated."]},
        {"warnings": ["Possible leak."]},
        {"sites": {}},
        {"comparison": None},
        {"comparison": passed.model_copy(update={"passes": False})},
        {"comparison": passed.model_copy(update={"version": "an earlier one"})},
    ]:
        assert promotions.automatic_reason(workspace, card.model_copy(update=change)) is None, change
    # A retried task must not undo a person's rollback.
    promotions.promote(workspace, card.version, "Approved.")
    promotions.rollback(workspace, "Withdrawn.")
    assert promotions.automatic_reason(workspace, card) is None


def test_a_change_of_meaning_is_never_silent(workspace, caplog, capsys):
    (first,) = versions(workspace)
    edit(workspace.rules / "events.toml", "[events.cpr]", "# A comment.\n[events.cpr]")
    assert changed_rules(workspace.rules, workspace.models / first / "rules") == []
    edit(workspace.rules / "events.toml", '"arrested", ', "")
    models(workspace.root, None, None, None, None)
    assert "was trained: rules/events.toml." in capsys.readouterr().out

    copy_model(workspace, "9-second", outcome=Outcome(horizon="24h"))
    with caplog.at_level(logging.WARNING, "edrisk"):
        models(workspace.root, "promote", "9-second", None, None)
    assert "the horizon changed from 72h to 24h" in caplog.text


def test_the_list_gives_a_waiting_models_warning_with_its_verdict(workspace, capsys):
    (first,) = versions(workspace)
    passed = Comparison(version=first, verdict="It predicts better.", passes=True)
    copy_model(workspace, "9-second", comparison=passed, warnings=["Possible leak."])
    models(workspace.root, None, None, None, None)
    assert "It predicts better.\n\n9-second has a warning. Possible leak." in capsys.readouterr().out


def test_deleting_a_replaced_model_stops_no_night_and_bars_a_rollback_to_it(workspace):
    (first,) = versions(workspace)
    copy_model(workspace, "9-second")
    promotions.promote(workspace, "9-second", "Approved.")
    shutil.rmtree(workspace.models / first)
    assert promotions.pinned(workspace, LAST_NIGHT, "UTC") == "9-second"
    with pytest.raises(EdriskError, match=f"There is no model '{first}'"):
        promotions.rollback(workspace, "Withdrawn.")
    assert promotions.in_service(workspace)[-1] == "9-second"


def test_a_deleted_current_model_can_be_succeeded(workspace, caplog):
    (first,) = versions(workspace)
    copy_model(workspace, "9-second")
    shutil.rmtree(workspace.models / first)
    comparison = _against(begin_history(workspace, LAST_NIGHT), first, snapshots_of([0, 1]), np.array([0.1, 0.2]))
    assert (comparison.passes, comparison.version) == (False, first)
    with caplog.at_level(logging.WARNING, "edrisk"):
        models(workspace.root, None, None, None, None)
    assert f"The current model {first} is gone" in caplog.text
    models(workspace.root, "promote", "9-second", None, None)
    assert promotions.pinned(workspace, LAST_NIGHT, "UTC") == "9-second"
