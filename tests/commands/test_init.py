import re
import socket
import sqlite3

import pytest
import sqlalchemy as sa

from edrisk.commands.init import init
from edrisk.core.errors import EdriskError
from edrisk.workspace.folder import Workspace


@pytest.fixture
def started(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("WAREHOUSE_PASSWORD", raising=False)

    def start(source, preset=None):
        init(tmp_path / "ed", source, preset)
        return Workspace(tmp_path / "ed").settings().sources["main"]

    return start


@pytest.fixture
def address():
    """A port that is ours and refuses every connection."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.mark.parametrize("credentials", ["reader:hunter2", "reader:a@hunter2/:#", "reader/hunter2"])
def test_a_password_is_dropped_and_its_variable_named(started, tmp_path, capsys, address, credentials):
    site = started(f"postgresql://{credentials}@{address}/ed?sslmode=require")
    assert site.location == f"postgresql://reader@{address}/ed?sslmode=require"
    printed = capsys.readouterr().out
    assert site.password_env in printed
    assert "could not be looked at" in printed
    assert "hunter2" not in printed + (tmp_path / "ed" / "edrisk.toml").read_text()


def test_a_url_without_a_password_asks_for_none(started, address):
    assert started(f"postgresql://reader@{address}/ed").password_env is None


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("postgresql://127.0.0.1:5432/ed?user=a@b&password=hunter2", "password_env"),
        ("postgresql://reader:hunter2?@127.0.0.1/ed", "password_env"),
        ("reader:hunter2@127.0.0.1/ed", "does not exist"),
        ("sqlite:///absent.db", "absent.db does not exist"),
        (__file__, "is one file"),
    ],
)
def test_a_source_that_cannot_work_is_refused(started, tmp_path, source, message):
    with pytest.raises(EdriskError, match=message) as refusal:
        started(source)
    assert "hunter2" not in str(refusal.value)
    assert not (tmp_path / "ed").exists()


@pytest.mark.parametrize("source", ["sqlite:///50%25 site.db", "50% site.db"])
def test_an_sqlite_path_starts_from_the_current_folder(started, tmp_path, source):
    sqlite3.connect("50% site.db").close()
    assert sa.make_url(started(source).location).database == str(tmp_path / "50% site.db")


def test_a_folder_inside_the_workspace_moves_with_it(started, tmp_path):
    (tmp_path / "ed" / "tables").mkdir(parents=True)
    assert started("ed/tables").location == "tables"
    with pytest.raises(EdriskError, match="exists already"):
        started("ed/tables")


def test_the_examples_work_once_uncommented(started, tmp_path, address):
    started(f"postgresql://reader@{address}/ed")
    workspace = Workspace(tmp_path / "ed")
    workspace.config.write_text(re.sub(r"(?m)^# (?=\[|\S+ = )", "", workspace.config.read_text()))
    site = workspace.settings().sources["main"]
    assert (site.password_env, site.sex_codes["2"]) == ("WAREHOUSE_PASSWORD", "F")
    assert (site.leave_out["children"].where, site.tables["emg_visit"].name) == ("age < 18", "encounters")
