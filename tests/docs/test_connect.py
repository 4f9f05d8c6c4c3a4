"""docs/how-to/connect.md, with its file and settings taken from the page."""

import json
import re
from datetime import timedelta

import pytest

from edrisk.commands.init import init
from edrisk.schemas.source import TABLES
from edrisk.workspace.folder import Workspace
from tests.demo_site import LAST_NIGHT, synthetic_tables
from tests.docs.hospital import PASSWORD, ZONE, open_hospital
from tests.docs.manual import blocks
from tests.pipeline import assert_same_scores, cleaned, night, patients_since, point_at

PAGE = "how-to/connect.md"
OF_A_FILE, OF_A_DATABASE = blocks("toml", PAGE)


def test_the_pages_file_gets_the_pages_draft(tmp_path, as_of):
    (tmp_path / "export.csv").write_text(blocks("csv", PAGE)[0], encoding="utf-8")
    init(tmp_path, str(tmp_path / "export.csv"), None)
    workspace = Workspace(tmp_path)
    text = workspace.config.read_text(encoding="utf-8")
    assert OF_A_FILE in text
    for time in ("Departure", "Charted", "Charted"):
        text = text.replace('"?"', f'"{time}"', 1)
    workspace.config.write_text(text, encoding="utf-8")
    site = cleaned(workspace, as_of.replace(year=2027))
    assert site.statuses == {"E1": "departed", "E2": "event_recorded"}
    assert set(site.values["item"]) == {"heart rate", "potassium"}


def describe_source(workspace, url):
    source = re.sub(r"postgresql://[^\"]+", url, OF_A_DATABASE)
    text = re.sub(r'(?m)^timezone = ".*"', f'timezone = "{ZONE}"', workspace.config.read_text(encoding="utf-8"))
    before, section = text.split("\n[sources.main]")
    workspace.config.write_text(f"{before}\n{source}{section[section.index('[outcome]') :]}", encoding="utf-8")


@pytest.mark.slow
def test_the_pages_settings_give_the_risks_of_the_plain_tables(workspace, postgres, monkeypatch):
    monkeypatch.setenv("WAREHOUSE_PASSWORD", PASSWORD)
    describe_source(workspace, open_hospital(patients_since(LAST_NIGHT - timedelta(days=2)), postgres))
    renamed = night(workspace, LAST_NIGHT)
    point_at(workspace, "warehouse", 'leave_out.children.where = "age < 18"')
    assert_same_scores(renamed, night(workspace, LAST_NIGHT))
    assert renamed.risks["risk"].count() > 20


@pytest.mark.drill
@pytest.mark.by_hand
def test_the_whole_page(cli, postgres, tmp_path):
    url = open_hospital(synthetic_tables(), postgres)
    drafted = cli("init", tmp_path, "--source", url, WAREHOUSE_PASSWORD=PASSWORD).stdout
    assert all(f"{table}, from" in drafted for table in TABLES)
    describe_source(Workspace(tmp_path), url)
    printed = ""
    for command in ("check", "train", "run"):
        result = cli(command, "-w", tmp_path, "--as-of", LAST_NIGHT.isoformat(), WAREHOUSE_PASSWORD=PASSWORD)
        printed += result.stdout + result.stderr
    assert "There are enough events to train" in printed
    query = "SELECT risk FROM current_risks WHERE risk IS NOT NULL ORDER BY risk DESC"
    risks = [row["risk"] for row in json.loads(cli("sql", "-w", tmp_path, query, "--format", "json").stdout)]
    assert 1 > risks[0] > risks[9] > 0
    assert PASSWORD not in printed
    assert not any(PASSWORD.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
