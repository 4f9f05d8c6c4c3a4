import hashlib

import polars as pl
import pytest

from edrisk.clean.rules import Rules
from edrisk.core.errors import EdriskError
from edrisk.core.resources import RULES
from edrisk.features.prior_rules import load_prior
from edrisk.text.terms import TermRules
from edrisk.text.titles import EDITIONS
from edrisk.workspace.upgrade.rule_files import RELEASED

RELEASED_EDITIONS = {"2026": "b7e45602410f89ba9ab3480cc89c516c9ae823c11ddac276f3f9423bc5e741a6"}


def terms(rules, text):
    return rules.split(pl.Series([text])).drop("text").rows()


def edit(path, before, after):
    text = path.read_text(encoding="utf-8")
    assert before in text
    path.write_text(text.replace(before, after, 1), encoding="utf-8")


def test_a_title_gives_what_its_code_gives(term_rules, cases):
    titles = cases("titles")
    assert {title: terms(term_rules, title) for title in titles} == {
        title: terms(term_rules, code) for title, (code,) in titles.items()
    }


@pytest.mark.parametrize("between", [", ", "; ", " | ", "\n"])
def test_titles_in_a_list_give_what_their_codes_give(term_rules, cases, between):
    # A heading would reach across the commas.
    titles = {title: code for title, (code,) in cases("titles").items() if "history" not in title and "hx" not in title}
    known = [row for row in terms(term_rules, between.join(titles)) if row[-1]]
    assert known == [row for row in terms(term_rules, "; ".join(titles.values())) if row[-1]]


@pytest.mark.parametrize(
    ("title", "term"),
    [
        ("Dissection of thoracoabdominal aorta", "aortic dissection"),
        ("Thoracic aneurysm, ruptured", "ruptured aortic aneurysm"),
        ("Acute infarction of small intestine", "bowel ischaemia"),
        ("Postprocedural septic shock, initial encounter", "septic shock"),
        ("Defibrination syndrome", "disseminated intravascular coagulation"),
        ("Nontraumatic intracerebral hemorrhage in brain stem", "cerebral haemorrhage"),
        ("右侧基底节区脑出血破入脑室", "cerebral haemorrhage"),
        ("Stanford A型主动脉夹层", "aortic dissection"),
    ],
)
def test_a_deadly_title_reaches_the_prior(term_rules, title, term):
    assert (term, False, False, True) in terms(term_rules, title)
    assert load_prior(RULES).terms[f"term:diagnosis:{term}"][1] > 2


def test_a_released_edition_never_changes():
    found = {path.stem: hashlib.sha256(path.read_bytes()).hexdigest() for path in EDITIONS.iterdir()}
    assert found == RELEASED_EDITIONS


def test_rules_of_release_0_1_0_read_as_they_did(event_rules):
    texts = ["ant. chest pain", "pain, abd", "Dissection of thoracic aorta", "T12 fracture", "脑出血术后", "S06.5X0S"]
    assert TermRules(RELEASED, event_rules).split(pl.Series(texts)).select("term", "is_history").rows() == [
        (term, False)
        for term in ["ant", "chest pain", "abd", "pain", "dissection of thoracic aorta", "t12 fracture",
                     "cerebral haemorrhage", "subdural haematoma"]
    ]  # fmt: skip


def test_a_site_gives_a_title_or_its_code_another_term(site_rules):
    with (site_rules / "synonyms.csv").open("a", encoding="utf-8") as synonyms:
        synonyms.write('X58,mishap\n"Dorsalgia, unspecified",sore back\n')
    texts = pl.Series(["Exposure to other specified factors, initial encounter", "Dorsalgia, unspecified"])
    assert Rules.load(site_rules).terms.split(texts)["term"].to_list() == ["mishap", "sore back"]


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ('titles = "2026"', 'titles = "../2026"', "codes.titles: this release has no edition '../2026'"),
        ('"loin", ', '"abd", ', "names.parts.flank: 'abd' also means abdomen"),
    ],
)
def test_a_faulty_entry_is_named(site_rules, before, after, message):
    edit(site_rules / "terms.toml", before, after)
    with pytest.raises(EdriskError, match=message):
        Rules.load(site_rules)
