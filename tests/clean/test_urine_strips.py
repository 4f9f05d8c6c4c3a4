"""A label "pH" with no specimen, which may hold a urine strip's readings, a blood gas's, or both."""

import polars as pl
import pytest

from edrisk.clean.meanings import interpret
from edrisk.clean.rules import Rules
from edrisk.clean.urine_strips import set_urine_apart
from edrisk.core.resources import RULES
from edrisk.settings.config import Site

STRIPS = ["5.0", "5.5", "6.0", "6.0", "6.5", "6.5", "6.5", "7.0", "7.0", "7.5", "8.5"] * 2
GASES = ["7.41", "7.38", "7.29", "7.44", "7.35"] * 20
BLOOD, URINE, EITHER = "ph", "ph (urine)", "blood or urine"


def read(texts, known=None):
    """By text, its item or the reason why it is set aside; and the labels that hold strips' readings."""
    rules = Rules.load(RULES)
    rows = pl.DataFrame({"text": texts}).group_by("text").len("n_rows")
    rows = rows.with_columns(
        **{
            name: pl.lit(text)
            for name, text in {"source_table": "lab_result", "label": "pH", "specimen": "", "unit": ""}.items()
        }
    )
    meanings, strips = set_urine_apart(interpret(rows, rules, Site.model_construct(), {})[0], rules.items, known or {})
    assert meanings["number"].is_null().equals(meanings["reason"].is_not_null())
    return dict(meanings.select("text", pl.coalesce("reason", "item")).rows()), strips


def test_a_strips_readings_are_urines():
    assert set(read(STRIPS)[0].values()) == {URINE}


def test_a_meters_readings_are_urines():
    assert set(read([f"{5.3 + step / 10:.1f}" for step in range(25)])[0].values()) == {URINE}


@pytest.mark.parametrize(
    "texts",
    [
        ["6.5"],
        ["6.5", "6.8", "7.0"],
        ["6.5"] * 30,
        [f"6.{each}" for each in range(30, 70)],
        [*GASES * 10, *STRIPS[:7] * 2],
    ],
    ids=["one patient", "a tiny night", "one value repeated", "a long resuscitation", "a few faulty values"],
)
def test_the_sickest_values_stay_bloods(texts):
    items, strips = read(texts)
    assert strips == {}
    assert {item for text, item in items.items() if float(text) >= 6} == {BLOOD}


def test_a_label_that_holds_both_is_told_apart_value_by_value():
    items = read([*STRIPS, *GASES, "6.84", "6.8", "7.00", "<6.5"])[0]
    assert [items[text] for text in ("5.5", "6.5", "8.5")] == [URINE] * 3
    assert [items[text] for text in ("7.41", "6.84", "6.8", "7.00", "<6.5")] == [BLOOD] * 5
    assert [items[text] for text in ("7.0", "7.5")] == [EITHER] * 2


def test_a_quiet_night_is_read_as_training_was():
    known = read(STRIPS)[1]
    assert read(["6.5", "7.0"], known)[0] == {"6.5": URINE, "7.0": URINE}
    assert read(["6.5", "7.0", "6.9"], known)[0] == {"6.5": URINE, "7.0": EITHER, "6.9": BLOOD}
