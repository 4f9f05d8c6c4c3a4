import shutil
import tomllib

import polars as pl
import pytest

from edrisk.clean.rules import Rules
from edrisk.commands.init import create
from edrisk.commands.upgrade import upgrade
from edrisk.core import resources
from edrisk.workspace.folder import Workspace
from edrisk.workspace.upgrade.rule_files import RELEASED, for_model, up_to_date


@pytest.fixture
def old(tmp_path):
    """A workspace with the rules that release 0.1.0 copied into it."""
    workspace = Workspace(tmp_path / "old")
    create(workspace, "warehouse", "UTC")
    (workspace.rules / "red_flags.toml").unlink()
    shutil.copytree(RELEASED, workspace.rules, dirs_exist_ok=True)
    return workspace


def edit(path, before, after):
    text = path.read_text(encoding="utf-8")
    assert before in text
    path.write_text(text.replace(before, after, 1), encoding="utf-8")


def kinds(rules, *texts):
    found = dict(rules.events.classify(pl.Series(texts)).select("text", "kind").rows())
    return [found.get(text) for text in texts]


def test_unedited_files_become_todays(old, tmp_path):
    old.copy_rules(tmp_path / "now")
    assert all((tmp_path / "now" / path.name).read_bytes() == path.read_bytes() for path in resources.RULES.iterdir())


def test_a_sites_edits_are_carried_over(old, tmp_path):
    edit(old.rules / "events.toml", '"code blue"', '"crash call 2222"')
    edit(old.rules / "items.toml", "possible = [0.3, 650]", 'possible = [0.3, 400]\nwithout_unit = ["kg"]')
    edit(old.rules / "items.toml", '"K+", ', '"K+", "Kalium", ')
    with (old.rules / "synonyms.csv").open("a", encoding="utf-8") as synonyms:
        synonyms.write("Herzinfarkt,myocardial infarction\n")
    old.copy_rules(tmp_path / "now")
    rules = Rules.load(tmp_path / "now")

    assert kinds(rules, "Crash call 2222", "Code blue", "For CPR and full escalation") == ["rescue", None, None]
    assert (rules.items.entries["weight"].possible, rules.items.entries["weight"].without_unit) == ((0.3, 400), ["kg"])
    assert "Kalium" in rules.items.entries["potassium"].names
    assert rules.items.entries["sodium"].possible[1] > 220
    terms = rules.terms.split(pl.Series(["Herzinfarkt", "R65.20"]))["term"]
    assert "myocardial infarction" in terms
    assert terms.str.contains("sepsis").any()


def test_a_sites_synonyms_outrank_new_terms(old, tmp_path):
    with (old.rules / "synonyms.csv").open("a", encoding="utf-8") as synonyms:
        synonyms.write("tinnitus,ear trouble\nHandschnitt,hand laceration\n")
    old.copy_rules(tmp_path / "now")
    found = Rules.load(tmp_path / "now").terms.split(pl.Series(["tinnitus", "耳鸣", "Handschnitt"]))
    assert found["term"].to_list() == ["ear trouble", "ear trouble", "hand laceration"]


def test_a_name_that_the_site_has_taken_keeps_its_meaning(old, tmp_path):
    with (old.rules / "items.toml").open("a", encoding="utf-8") as items:
        items.write('[items.apap]\nname = "APAP level"\nnames = ["paracetamol"]\nunit = "mg/L"\n')
    edit(old.rules / "items.toml", 'names = ["PVC", ', 'names = ["PVC", "CBG", ')
    old.copy_rules(tmp_path / "now")
    labels = pl.DataFrame({"label": ["paracetamol", "CBG"], "specimen": None, "unit": ["mg/L", None]})
    assert Rules.load(tmp_path / "now").items.resolve(labels)["item"].to_list() == [
        "apap",
        "ventricular premature beats",
    ]


def test_a_sites_own_items_and_specimens_stand_among_todays_many(old, tmp_path):
    with (old.rules / "items.toml").open("a", encoding="utf-8") as items:
        items.write('[items.retics]\nname = "Reticulocytes"\nnames = ["TT"]\nunit = "%"\n')
    edit(old.rules / "items.toml", '"TnI", ', '"TnI", "Troponin", ')
    edit(old.rules / "items.toml", '"other fluid", ', '"other fluid", "sputum", ')
    old.copy_rules(tmp_path / "now")
    items = Rules.load(tmp_path / "now").items
    labels = [("Reticulocytes", None, "%"), ("Troponin", None, "ng/L"), ("pH", "sputum", None), ("FT4", None, "pmol/L")]
    assert [items.resolve_one(*each).item for each in labels] == ["retics", "troponin i", "ph (body fluid)", "free t4"]
    assert items.resolve_one("TT", None, "%").item == "retics"


def test_a_released_model_reads_labels_and_units_as_it_was_trained_to(old):
    items = Rules.load(for_model(old.rules)).items
    labels = [("Venous pH", None, None), ("ALT", None, "[U]/L"), ("ALT/SGPT", None, "U/L"), ("TG", None, "ng/mL")]
    found = [items.resolve_one(*each).item for each in labels]
    assert found == ["ph", "alt [[u]/l]", "alt sgpt [iu/l]", "triglycerides"]


def test_the_command_writes_the_files_once_and_later_edits_stand(old):
    edit(old.rules / "items.toml", '"K+", ', '"K+", "Kalium", ')
    before = (old.rules / "items.toml").read_bytes()
    upgrade(old.root)
    edit(old.rules / "items.toml", '"Kalium"', '"Kalium", "Potassio"')
    edited = (old.rules / "items.toml").read_bytes()
    upgrade(old.root)

    assert (old.rules / "before-upgrade" / "items.toml").read_bytes() == before
    assert (old.rules / "items.toml").read_bytes() == up_to_date(old.rules / "items.toml") == edited
    assert edited.startswith(b"# The items that edrisk knows")
    assert (old.rules / "red_flags.toml").exists()


def test_a_released_model_keeps_the_names_of_its_features(old):
    fed = for_model(old.rules)
    for name in ("items.toml", "terms.toml", "synonyms.csv"):
        assert (fed / name).read_bytes() == (RELEASED / name).read_bytes()
    then, now = (tomllib.loads((folder / "values.toml").read_text(encoding="utf-8")) for folder in (RELEASED, fed))
    assert (now["categories"], now["units"]) == (then["categories"], then["units"])
    assert kinds(Rules.load(fed), "For CPR and full escalation", "CPR started") == [None, "rescue"]
