"""What `edrisk check` says of labels whose unit is missing, or whose values are not blood's."""

import re
import tomllib

import pytest

from tests.commands.test_check import checked

# By label: the unit column, and the values, which repeat over 24 visits.
LABS = {
    "Creatinine": ("", [0.7, 0.9, 1.1, 2.4]),
    "肌酐": ("N/A", [62, 80, 95, 210]),
    "Neutrophils": ("", [55, 68, 74, 90]),
    "TT": ("", [15, 16, 17, 19]),
    "Haemoglobin": ("", [8.5, 9, 9.5, 10]),
    "Glucose": ("", [5.2, 6.1, 7, 410]),
    "Lactate": ("", [900, 950]),
    "Albumin": ("g/L", [3.1, 3.8, 4.2]),
    "Potassium": ("mmol/L", [22, 35, 48, 60]),
    "Sodium": ("mmol/L", [112, 138, 139, 141]),
    "Venous pO2": ("mmHg", [28, 35, 41]),
    "Troponin I": ("µg/L", [0.4, 3.1, 3.3, 40]),
    "L": ("", [7, 12, 15]),
    "HBsAg": ("S/CO", [0.2, 0.4]),
    "pH": ("", ["5.5", "6.0", "6.5", "6.5", "7.0", "7.5"]),
}


@pytest.fixture(scope="module")
def site(site_of, as_of):
    days = [f"2021-11-{day:02}" for day in range(1, 25)]
    results = [
        f"{n}|{label}|{values[n % len(values)]}|{unit}|{day} 11:00"
        for n, day in enumerate(days)
        for label, (unit, values) in LABS.items()
    ]
    workspace = site_of(
        emg_visit="\n".join(f"{n}|{n}|{day} 10:00|{day} 15:00|F|50" for n, day in enumerate(days)),
        lab_master="\n".join(f"{n}|{n}|{day} 10:30" for n, day in enumerate(days)),
        lab_result="\n".join([*results, f"0|Calcium|0.9|mmol/L|{days[0]} 11:00"]),
    )
    return checked(workspace, as_of)


def pasted(site):
    return "\n".join(re.findall(r"^\[\[sources.*\n.*\n.*\n.*", site.text, re.MULTILINE))


def test_the_one_unit_that_fits_is_proposed(site):
    mappings = tomllib.loads(pasted(site))["sources"]["main"]["item_mappings"]
    assert {each["label"]: each["as_unit"] for each in mappings} == {
        "Creatinine": "mg/dL",
        "肌酐": "µmol/L",
        "Neutrophils": "%",
        "TT": "s",
        "Albumin": "g/dL",
    }


@pytest.mark.parametrize(
    "line",
    [
        '"Haemoglobin" has no unit, and its values (median 9) fit both g/dL and mmol/L',
        '"Glucose" has no unit, and its values (median 6.1) fit none',
        '"Lactate" has no unit, and its values (median 900) fit none',
        '"Potassium" is read as Potassium, but its median of 35 mmol/L is implausible for blood',
        '"pH" is not marked as urine, but 24 of its values',
    ],
)
def test_what_is_said(site, line):
    assert line in site.text


def test_a_few_sick_patients_are_no_cause_for_advice(site):
    assert not re.search("Sodium|Calcium|HBsAg|pO2|Troponin", site.text.partition("To look into")[2])
    statuses = dict(site.read("items").select("item", "status").rows())
    assert (statuses["hbsag [s/co]"], statuses["ph (urine)"], "ph" in statuses) == ("listed", "listed", False)


def test_the_pasted_lines_pool_the_values(site, as_of):
    config = site.workspace.config
    config.write_text(f"{config.read_text(encoding='utf-8')}\n{pasted(site)}\n", encoding="utf-8")
    again = checked(site.workspace, as_of)
    medians = {item: float(median or "nan") for item, median in again.read("items").select("item", "median").rows()}
    assert (medians["albumin"], medians["neutrophil percentage"], medians["thrombin time"]) == (38, 68, 16)
    assert 79 < medians["creatinine"] < 98
    assert pasted(again) == ""
