import time
import tomllib

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from edrisk.core.resources import RULES

FUZZY_TERMS = [
    "past cardiac arrest", "myocardial infarction", "old myocardial infarction", "family history of sudden death",
    "ventricular premature beats", "frequent ventricular premature beats", "ventricular tachycardia",
    "sustained ventricular tachycardia", "non-sustained ventricular tachycardia", "cerebral infarction",
    "cerebral haemorrhage", "cerebrovascular disease", "stroke", "encephalopathy", "chronic kidney disease",
    "renal dysfunction", "diabetes", "hypertension", "copd",
]  # fmt: skip
WORDS = [
    "no",
    "or",
    "and",
    "h/o",
    "father",
    "MI",
    "fever",
    "xyz",
    "2019",
    "否认",
    "病史",
    "I21.4",
    "arrest",
    "CPR",
    "[x]",
    *",;?(.、:)=☐",
]


def test_diagnoses(term_rules, cases):
    expected = cases("diagnoses")
    found = {text: [] for text in expected}
    for text, term, is_denied, is_history, _ in term_rules.split(pl.Series(list(expected))).rows():
        found[text].append("no " * is_denied + "was " * is_history + term)
    assert {text: sorted(terms) for text, terms in found.items()} == expected


def test_medications(term_rules, cases):
    expected = cases("medications")
    found = {text: [] for text in expected}
    for text, term in term_rules.medications(pl.Series(list(expected))).rows():
        found[text].append(term)
    assert {text: sorted(terms) for text, terms in found.items()} == expected


def test_every_shipped_synonym_gives_its_term_unless_it_is_the_outcome(term_rules):
    table = pl.read_csv(RULES / "synonyms.csv", infer_schema=False)
    meanings = dict(table.rows()) | {term: term for term in table["term"]}
    broader = tomllib.loads((RULES / "terms.toml").read_text(encoding="utf-8"))["broader"]
    assert broader.keys() <= set(table["term"])
    found = term_rules.split(pl.Series(list(meanings)))
    assert found.select("text", "term", "is_denied", "is_known").rows() == [
        (text, given, False, True)
        for text, term in meanings.items()
        if term not in ("cardiac arrest", "respiratory arrest")
        for given in sorted([term, *broader.get(term, [])])
    ]


def test_the_fuzzy_models_terms_are_canonical(term_rules):
    assert term_rules.split(pl.Series(FUZZY_TERMS)).filter("is_known")["term"].to_list() == FUZZY_TERMS


def test_no_event_wording_becomes_a_term(term_rules, event_rules):
    texts = pl.Series([wording for wording in event_rules.wordings("phrases") if "<" not in wording]).unique()
    assert term_rules.split(texts).rows() == []
    assert term_rules.medications(texts).rows() == []


def test_a_term_comes_once_and_an_affirmation_wins(term_rules):
    found = term_rules.split(pl.Series(["no HTN; h/o HTN; I10; Z53.2"]))
    assert found.drop("text").rows() == [("Z53", False, False, False), ("hypertension", False, False, True)]


def test_no_texts_keep_the_columns(term_rules):
    empty = pl.Series([], dtype=pl.String)
    assert term_rules.split(empty).schema == term_rules.split(pl.Series(["fever"])).schema
    assert term_rules.medications(empty).schema == {"text": pl.String, "term": pl.String}


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    st.lists(
        st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=9).map(" ".join),
        min_size=1,
        max_size=4,
        unique=True,
    )
)
def test_a_result_depends_on_its_own_text_alone(term_rules, event_rules, texts):
    for read in (term_rules.split, term_rules.medications, event_rules.classify, event_rules.arrived_in_arrest):
        assert read(pl.Series(texts)).rows() == [row for text in texts for row in read(pl.Series([text])).rows()]


def test_suggestions_pair_misspellings(term_rules):
    found = term_rules.suggest(["hypertention", "pnuemonia", "hypokalemai", "hypertension", "Z53", "tinnitus"])
    assert {term: canonical for term, canonical, _ in found} == {
        "hypertention": "hypertension",
        "pnuemonia": "pulmonary infection",
        "hypokalemai": "hypokalaemia",
    }
    assert found[0] == ("hypertention", "hypertension", 0.917)


def test_suggestions_never_pair_opposites(term_rules):
    opposites = ["hyperthermia", "hypermagnesemia", "hypolipidemia", "hyperalbuminemia", "dysphasia", "高蛋白血症"]
    assert term_rules.suggest([*opposites, "non-rheumatoid arthritis", "pulmonary hypotension"]) == []


def test_suggestions_never_change_a_word_for_another(term_rules):
    """Each is one or two letters from a listed name."""
    others = ["heel injury", "hard injury", "band fracture", "肾硬化", "肺衰竭症", "arteritis", "nephrosis", "ileitis"]
    assert term_rules.suggest([*others, "hypetension", "perinephritis", "radical fracture"]) == []
    assert term_rules.suggest(["肾病综合症"]) == [("肾病综合症", "nephrotic syndrome", 0.8)]


def test_a_very_long_list_is_read_in_seconds(term_rules):
    started = time.process_time()
    assert (
        term_rules.split(pl.Series(["no " + " or ".join(f"sign{n}" for n in range(10_000, 30_000))])).height == 20_000
    )
    assert time.process_time() - started < 5
