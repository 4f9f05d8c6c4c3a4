import pytest

from edrisk.extract.headers import split_unit


@pytest.mark.parametrize(
    ("header", "label", "unit"),
    [
        ("Potassium (mmol/L)", "Potassium", "mmol/L"),
        ("Potassium\n[mmol/L]", "Potassium", "mmol/L"),
        ("Potassium, mEq/L", "Potassium", "mEq/L"),
        ("钾（K）（mmol/L）", "钾(K)", "mmol/L"),
        ("白细胞【×10^9/L】", "白细胞", "×10^9/L"),
        ("体温（℃）", "体温", "°C"),
        ("心率(次/分)", "心率", "次/分"),
        ("Creatinine (µmol/L)", "Creatinine", "μmol/L"),
        ("eGFR (mL/min/1.73m²)", "eGFR", "mL/min/1.73m2"),
        ("PT (s)", "PT", "s"),
    ],
)
def test_a_unit_is_parted_from_its_label(header, label, unit):
    assert split_unit(header) == (label, unit)


@pytest.mark.parametrize(
    "header", ["Potassium (K)", "Glucose (urine)", "Ratio (A/G)", "Sodium (S)", "CK (MM)", "NEUT %", "AST/ALT", "(%)"]
)
def test_what_is_no_unit_stays_in_the_label(header):
    assert split_unit(header) == (header, None)
