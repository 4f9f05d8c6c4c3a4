"""Labels as laboratories print them, and what the shipped list of items must hold."""

import re
import time
from pathlib import Path

import pytest

from edrisk.core.resources import RULES
from edrisk.features.prior_rules import load_prior
from edrisk.values.vocabulary import Vocabulary

VOCABULARY = Vocabulary.load(RULES)
LINES = (Path(__file__).parent / "labels.txt").read_text(encoding="utf-8").splitlines()


@pytest.mark.parametrize("line", [line for line in LINES if line and not line.startswith("# ")])
def test_label(line):
    label, specimen, unit, expected = (cell.strip() or None for cell in line.split("|"))
    found = VOCABULARY.resolve_one(label, specimen, unit)
    assert (found.item if found.is_known else "?") == expected


def test_no_name_of_another_fluid_is_read_as_bloods():
    in_blood = []
    for key, entry in VOCABULARY.entries.items():
        for name in [entry.name, *entry.short_names]:
            for label, specimen in ((name, "CSF"), (f"{name}, pleural fluid", None), (f"脑脊液{name}", None)):
                if (found := VOCABULARY.resolve_one(label, specimen, entry.unit)).is_known and "(" not in found.item:
                    in_blood.append((key, label))
    assert in_blood == []


def test_short_names_and_those_of_a_specimen_lead_to_their_item():
    for key, entry in VOCABULARY.entries.items():
        for short in entry.short_names:
            assert VOCABULARY.resolve_one(f"{entry.name} ({short})", None, entry.unit).key == key, short
        for specimen, names in entry.names_in.items():
            assert {VOCABULARY.resolve_one(name, None, entry.unit).item for name in names} == {f"{key} ({specimen})"}


def test_every_loinc_code_has_its_check_digit():
    codes = re.findall(r'"(\d{3,6})-(\d)"', (RULES / "items.toml").read_text(encoding="utf-8"))
    assert len(codes) > 300
    for digits, check in codes:
        doubled = (int(digit) * (2 - place % 2) for place, digit in enumerate(reversed(digits)))
        assert -sum(sum(divmod(each, 10)) for each in doubled) % 10 == int(check), digits


def test_each_items_fields_agree():
    for key, entry in VOCABULARY.entries.items():
        assert entry.share_of is None or entry.share_of in VOCABULARY.entries, key
        assert entry.unit is None or all(VOCABULARY.conversion(key, unit) for unit in entry.usual_units), key
        if entry.typical:
            assert entry.possible[0] <= entry.typical[0] < entry.typical[1] <= entry.possible[1], key


@pytest.mark.parametrize(
    ("label", "unit", "extreme"),
    [("hCG", "mIU/mL", 5e6), ("IL-6", "pg/mL", 2e6), ("NRBC", "/100 WBC", 2000), ("Blasts", "K/uL", 900),
     ("Methanol", "mg/dL", 1100), ("Valproic acid", "mg/L", 2700), ("Cholinesterase", "U/L", 0), ("SBE", None, -40),
     ("Thrombin time", "s", 300), ("PT%", None, 2), ("Cortisol", "ug/dL", 400), ("AFP", "ng/mL", 3e6)],
)  # fmt: skip
def test_extremes_are_possible(label, unit, extreme):
    item = VOCABULARY.resolve_one(label, None, unit)
    assert item.lowest <= extreme * item.factor <= item.highest


def test_a_venous_ph_has_the_arterial_prior():
    curves = load_prior(RULES).curves
    assert curves["item:ph (venous)"] == curves["item:ph"]


@pytest.mark.parametrize("label", ["K " * 150, "(" * 300, "血" * 40, "by " * 100, "K (serum), " * 19, "%" * 100_000])
def test_an_odd_label_costs_little(label):
    VOCABULARY.resolve_one("serum K", None, None)
    start = time.process_time()
    VOCABULARY.resolve_one(label, None, None)
    assert time.process_time() - start < 0.5
