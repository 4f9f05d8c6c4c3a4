"""A label "WBC" per µL with no specimen, which may hold a urine sediment's counts, blood's, or both."""

import polars as pl
import pytest

from edrisk.clean.meanings import interpret
from edrisk.clean.rules import Rules
from edrisk.clean.urine_sediments import set_sediments_apart
from edrisk.core.resources import RULES
from edrisk.settings.config import Site

SEDIMENTS = ["0", "0.7", "1.3", "2", "3.5", "4", "6", "9", "14", "22", "41", "250", "4200"]
BLOODS = ["5400", "7800", "12300", "21000"]


def read(texts, known=None, label="白细胞计数", specimen=""):
    """By text, its item or the reason why it is set aside; and the labels that hold sediments' counts."""
    rows = pl.DataFrame({"text": texts}).group_by("text").len("n_rows")
    same = {"source_table": "lab_result", "label": label, "specimen": specimen, "unit": "个/uL"}
    rows = rows.with_columns(**{name: pl.lit(text) for name, text in same.items()})
    meanings, found = set_sediments_apart(
        interpret(rows, Rules.load(RULES), Site.model_construct(), {})[0], known or {}
    )
    return dict(meanings.select("text", pl.coalesce("reason", "item")).rows()), found


@pytest.mark.parametrize(("label", "item"), [("白细胞计数", "white cells (urine)"), ("RBC", "red cells (urine)")])
def test_a_sediments_counts_are_urines_and_a_quiet_night_is_read_alike(label, item):
    items, known = read(SEDIMENTS, label=label)
    assert set(items.values()) == {item}
    assert read(["3"], known, label)[0] == {"3": item}


@pytest.mark.parametrize(
    ("texts", "specimen"),
    [
        (["0", "10", "20", "30", "40", "100"] * 10, ""),
        ([f"{4 + step / 10:.1f}" for step in range(90)], ""),
        (SEDIMENTS, "blood"),
    ],
    ids=["agranulocytosis", "thousands without their unit", "a stated specimen"],
)
def test_the_lowest_counts_stay_bloods(texts, specimen):
    items, known = read(texts, specimen=specimen)
    assert (set(items.values()), known) == ({"white cells"}, {})


def test_in_a_label_that_holds_both_a_low_count_is_set_aside():
    items = read(SEDIMENTS + BLOODS * 3)[0]
    assert [items[text] for text in ("4", "250", "7800")] == ["blood or urine", "blood or urine", "white cells"]
