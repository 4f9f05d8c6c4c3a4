import time

import polars as pl
import pytest


def test_records(event_rules, cases):
    expected = cases("records")
    kinds = dict(event_rules.classify(pl.Series(list(expected))).drop_nulls("kind").select("text", "kind").rows())
    assert {text: [kinds[text]] if text in kinds else [] for text in expected} == expected


@pytest.mark.parametrize("name", ["measured", "variants"])
def test_whether_a_record_is_an_event(event_rules, cases, name):
    expected = cases(name)
    found = event_rules.classify(pl.Series(list(expected))).drop_nulls("kind")
    assert found["text"].to_list() == [text for text, answer in expected.items() if answer]


def test_a_form_says_why_it_is_no_event(event_rules):
    texts = ["[ ] CPR [x] Oxygen", "Died in ED: N", "[ ] Died\n[x] Intubated", "CPR: no\nDeath: 0"]
    assert event_rules.classify(pl.Series(texts)).select("kind", "phrase", "veto").rows() == [
        (None, "cpr", "(box not ticked)"),
        (None, "died", "n"),
        ("rescue", "intubated", None),
        (None, "death", "0"),
    ]


def test_a_label_states_the_outcome_but_a_reading_does_not(event_rules):
    labels = ["CPR (Y/N)", "Time of death:", "是否抢救", "Died in ED?"]
    readings = ["Code status", "For CPR", "Shock index", "Cardiac output", "Tube feed", "Unresponsive", "Apnoeic"]
    assert event_rules.classify(pl.Series(labels + readings)).drop_nulls("kind")["text"].to_list() == labels


def test_complaints(event_rules, cases):
    expected = cases("complaints")
    found = event_rules.arrived_in_arrest(pl.Series(list(expected)))
    assert found["text"].to_list() == [text for text, answer in expected.items() if answer]


def test_phrase_and_veto_are_the_rules_own_words(event_rules):
    texts = ["Discharged", "Mr Doe expired", "CPR in 1987", "FATHER DIED", "CPR stopped, patient died"]
    assert event_rules.classify(pl.Series(texts)).rows() == [
        ("Mr Doe expired", "death", "mr <word> expired", None),
        ("CPR in 1987", None, "cpr", "in <year>"),
        ("FATHER DIED", None, "died", "father"),
        ("CPR stopped, patient died", "death", "died", None),
    ]


@pytest.mark.parametrize(
    "other", ["No CPR", "father died of MI", "if arrests, start CPR", "放弃抢救", "cardiac arrest 2019"]
)
def test_a_veto_stays_in_its_sentence(event_rules, other):
    texts = pl.Series([f"{other}. Defibrillated", f"Defibrillated\r\n{other}"])
    assert event_rules.classify(texts)["kind"].to_list() == ["rescue", "rescue"]


@pytest.mark.parametrize("texts", [[], ["", " ", "\x00", "'; --"]])
def test_nothing_found_keeps_the_columns(event_rules, texts):
    series = pl.Series(texts, dtype=pl.String)
    assert event_rules.classify(series).equals(
        pl.DataFrame(schema=dict.fromkeys(["text", "kind", "phrase", "veto"], pl.String))
    )
    assert event_rules.arrived_in_arrest(series).schema == {"text": pl.String, "phrase": pl.String}


@pytest.mark.parametrize("repeated", ["no CPR, ", "[ ] CPR (y/n "])
def test_a_very_long_record_is_read_to_its_end(event_rules, repeated):
    started = time.process_time()
    assert event_rules.classify(pl.Series([repeated * 5_000 + "; patient died"]))["kind"].to_list() == ["death"]
    assert time.process_time() - started < 5


def test_a_clue_does_not_count_beside_another_explanation(event_rules):
    texts = ["Ketamine given, inserted the tube", "Ketamine given, inserted the tube into the pleural space"]
    assert event_rules.classify(pl.Series(texts)).drop_nulls("kind")["text"].to_list() == texts[:1]
