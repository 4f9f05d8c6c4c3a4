import polars as pl
import pytest

from edrisk.clean.rules import Rules
from edrisk.core.errors import EdriskError
from edrisk.text.events import EventRules


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), encoding="utf-8")


def test_a_sites_phrase_is_an_event_and_so_no_diagnosis(site_rules):
    edit(site_rules / "events.toml", '"died", ', '"died", "[Afgået|gået] ved døden", ')
    texts = pl.Series(["afgået ved Døden", "father gået ved døden"])
    assert EventRules.load(site_rules).classify(texts)["kind"].to_list() == ["death", None]
    assert Rules.load(site_rules).terms.split(texts).rows() == []


def test_synonyms_as_excel_saves_them(site_rules):
    path = site_rules / "synonyms.csv"
    rows = pl.read_csv(path, infer_schema=False).rows()
    lines = [
        "Synonym; Term;Note",
        ";;",
        *(";".join(row) for row in rows),
        "",
        "Tension, high ;Hypertension;ours",
        "Z53;Left early",
    ]
    path.write_bytes("\r\n".join([*lines, "hjertestop;cardiac arrest"]).encode("utf-8-sig"))
    found = Rules.load(site_rules).terms.split(pl.Series(["tension, high", "Z53.2", "高血压", "hjertestop"]))
    assert (
        found.filter("is_known")["term"].to_list()
        == found["term"].to_list()
        == ["hypertension", "left early", "hypertension"]
    )


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("events.toml", '"died", ', '"died" ', "not valid TOML"),
        ("events.toml", '"died", ', '"", ', "events.death.phrases: '' can be empty"),
        ("events.toml", '"died", ', '"[died|]", ', "events.death.phrases: .* can be empty"),
        ("events.toml", '"died", ', '"[died|gone", ', "events.death.phrases: .* not a plain phrase"),
        ("events.toml", '"died", ', '"die.*", ', "events.death.phrases: .* not a plain phrase"),
        ("events.toml", '"died", ', '"<kin> died", ', "events.death.phrases: .* uses <kin>"),
        ("events.toml", '"died", ', f'"{"[a|b] " * 40}", ', "events.death.phrases: .* over 5000 wordings"),
        ("events.toml", '"father", ', '"[step|]father", ', "words.relative: .* plain"),
        ("events.toml", 'kind = "death"', 'kind = "dead"', "events.death.kind"),
        ("events.toml", "alone = ", "alnoe = ", "events.death.alnoe: unknown key"),
        ("events.toml", 'events = ["death"', 'events = ["deaths"', "vetoes.negation.events: 'deaths'"),
        ("events.toml", 'event = "arrest"', 'event = "arest"', "clues.arrest.event: 'arest'"),
        ("events.toml", '"I46"', '"arrest"', "arrival.codes: 'arrest' is not a code"),
        ("terms.toml", '"levophed"', '"adrenaline"', "drugs.epinephrine: 'adrenaline' also names norepinephrine"),
        ("terms.toml", 'diluents = ["', 'diluents = ["x', "medications.diluents: 'xsodium chloride'"),
        ("terms.toml", '= "past cardiac arrest"', '= "old arrest"', "'old arrest': this is not a term"),
        ("synonyms.csv", "synonym,term", "name,term", "must name the columns synonym and term"),
        ("synonyms.csv", "term\n", "term\nhtn,\n", "row 2: give both"),
        ("synonyms.csv", "term\n", "term\nHTN,fever\n", "'htn' cannot mean 'hypertension', since row 2"),
        ("synonyms.csv", "term\n", "term\npain, chest,chest pain\n", "row 2: too many cells"),
        ("synonyms.csv", "term\n", 'term\n"a"b,fever\n', "row 2: a quotation mark"),
        ("synonyms.csv", "高血压,", "???,", "characters were lost"),
    ],
)
def test_a_faulty_edit_names_its_file_and_entry(site_rules, name, old, new, message):
    edit(site_rules / name, old, new)
    with pytest.raises(EdriskError, match=f"{name}.*{message}"):
        Rules.load(site_rules)


def test_another_encoding_is_refused(site_rules):
    path = site_rules / "synonyms.csv"
    path.write_bytes(path.read_text(encoding="utf-8").encode("gb18030"))
    with pytest.raises(EdriskError, match="CSV UTF-8"):
        Rules.load(site_rules)


@pytest.mark.parametrize("name", ["events.toml", "terms.toml", "synonyms.csv"])
def test_a_missing_file_is_named(site_rules, name):
    (site_rules / name).unlink()
    with pytest.raises(EdriskError, match=f"{name} is missing"):
        Rules.load(site_rules)


def test_a_lettered_code_is_whole_only_where_the_file_lists_it(site_rules):
    code = pl.Series(["G40.A01"])
    assert Rules.load(site_rules).terms.split(code)["term"].to_list() == ["status epilepticus"]
    edit(site_rules / "terms.toml", '"G40.[A|B|C]",', "")
    assert Rules.load(site_rules).terms.split(code)["term"].to_list() == ["A01", "epilepsy"]
