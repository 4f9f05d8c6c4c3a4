from types import SimpleNamespace

import pytest

from edrisk.core import redaction
from edrisk.core.errors import Crash
from edrisk.runner import cleanup, execute
from edrisk.stages import shadow
from edrisk.workspace.folder import Workspace
from edrisk.workspace.run import Run


def interrupted_query(*_):
    raise RuntimeError("Query interrupted")


def test_only_ctrl_c_keeps_the_next_site_from_running():
    failures = []
    with redaction.collected(failures):
        raise RuntimeError("Another fault")
    with pytest.raises(KeyboardInterrupt), redaction.collected(failures):
        interrupted_query()
    assert list(map(type, failures)) == [Crash]


def test_ctrl_c_is_not_taken_for_a_failure_of_the_shadow_model(monkeypatch):
    monkeypatch.setattr(shadow, "_score", interrupted_query)
    with pytest.raises(KeyboardInterrupt):
        shadow.shadow(SimpleNamespace(plan=SimpleNamespace(shadow_version="waiting")), "main")


def test_ctrl_c_is_not_taken_for_a_failure_of_the_reports(tmp_path, monkeypatch):
    monkeypatch.setattr("edrisk.runner.refresh.refresh", interrupted_query)
    with pytest.raises(KeyboardInterrupt):
        execute.refresh_reports(Workspace(tmp_path))


def test_ctrl_c_is_not_taken_for_a_failure_to_clear_a_killed_run(tmp_path, monkeypatch):
    workspace = Workspace(tmp_path)
    Run(workspace, "killed").folder.mkdir(parents=True)
    monkeypatch.setattr(cleanup, "remove", interrupted_query)
    with pytest.raises(KeyboardInterrupt):
        cleanup.end_leftovers(workspace, Run(workspace, "next"))
