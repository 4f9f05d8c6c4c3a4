"""Values as laboratories write them, from a file to a snapshot. Each case is a visit of its own."""

import polars as pl
import pytest

from edrisk.clean.conventions import Conventions
from edrisk.core.errors import EdriskError
from edrisk.runtime import engine
from tests.pipeline import cleaned

# label, value, unit: item, and its number or category
READ = {
    "Troponin T|<0.01|ng/mL": ("troponin t", 10),
    "Platelets|>1000|10^9/L": ("platelets", 1000),
    "Potassium|5,4|mmol/L": ("potassium", 5.4),
    "Platelets|1,200|10^9/L": ("platelets", 1200),
    "K+|7.2 H|mEq/L": ("potassium", 7.2),
    "血清钾|４．５|mmol/L": ("potassium", 4.5),
    "Potassium|9|": ("potassium", 9),
    "Potassium|4.1 mmol/L|": ("potassium", 4.1),
    "Creatinine|1.0|mg/dL": ("creatinine", 88.4),
    "Creatinine|88.4|µmol/L": ("creatinine", 88.4),
    "Creatinine|1.0|": ("creatinine [no unit]", 1),
    "Creatinine|3.5|U/L": ("creatinine [iu/l]", 3.5),
    "Temperature|98.6|°F": ("temperature", 37),
    "Temperature|37.5|°C": ("temperature", 37.5),
    "Temperature|104|": ("temperature", 40),
    "pH|7.35|": ("ph", 7.35),
    "Nitrite|++|": ("nitrite (urine)", "2+"),
    "Nitrite|NEG|": ("nitrite (urine)", "negative"),
    "Nitrite|negative|": ("nitrite (urine)", "negative"),
    "Nitrite|阴性|": ("nitrite (urine)", "negative"),
    "Nitrite|-|": ("nitrite (urine)", "negative"),
}
SET_ASIDE = {
    "Potassium|haemolysed|mmol/L": "no result",
    "Potassium|6.9 haemolysed|mmol/L": "no result",
    "Potassium|___|mmol/L": "no result",
    "Potassium|pending|mmol/L": "no result",
    "Potassium||mmol/L": "no result",
    "Potassium|-|mmol/L": "no result",
    "Potassium|rang the ward|mmol/L": "unreadable value",
    "Potassium|4/5|mmol/L": "unreadable value",
    "pH|735|": "impossible value",
    "Calcium|1.15|mg/dL": "impossible value",
    "Glucose|22 mg/dL|mmol/L": "unit conflict",
    "Zinc|9999999|µmol/L": "no result",
    "Disposition|died|": "states the outcome",
}
# An item with a valid result, and what is written under it an hour later.
FOLLOWED = [
    *(("Potassium|4.5|mmol/L", later) for later in ("haemolysed", "___", "pending", "", "-", "rang the ward", "450")),
    *(("Zinc index|4.5|", later) for later in ("pending", "-", "－", "rang the ward")),
    ("Zinc|4.5|µmol/L", "-"),
]
CHARTED = {
    "pair": ["BP|120/80|mmHg"],
    "pair in kPa": ["血压|16/10|kPa"],
    "pair with its unit": ["Blood pressure|120/80 mmHg|"],
    "palpated": ["BP|80/P|"],
    "collapse": ["BP|120/80|", "BP|62/30 (41)|"],
    "lost pressure": ["BP|120/80|", "BP|unrecordable|"],
    "regained pressure": ["BP|unrecordable|", "BP|90/50|"],
    "half impossible": ["BP|80/0|mmHg"],
    "both impossible": ["BP|0/0|mmHg"],
    "dash": ["Consciousness|alert|", "Consciousness|-|"],
    "new category": ["Rhythm|sinus rhythm|", "Rhythm|atrial flutter|"],
}


def later(first, value):
    label, _, unit = first.split("|")
    return f"{label}|{value}|{unit}"


def tables(labs, charts):
    """`labs` and `charts` give each visit's rows, which are an hour apart."""
    tests = [(f"{visit}.{n}", visit, f"2021-11-30 0{n}:30", row) for visit in labs for n, row in enumerate(labs[visit])]
    return {
        "emg_visit": "\n".join(f"{visit}|{visit}|2021-11-30 00:00||F|50" for visit in [*labs, *charts]),
        "lab_master": "\n".join(f"{test}|{visit}|{time}" for test, visit, time, _ in tests),
        "lab_result": "\n".join(f"{test}|{row}|{time}" for test, _, time, row in tests),
        "emg_observation": "\n".join(
            f"{visit}|2021-11-30 0{n}:30|{row}" for visit in charts for n, row in enumerate(charts[visit])
        ),
    }


def key(*case):
    return "/".join(case).replace("|", "/")


@pytest.fixture(scope="module")
def site(site_of, as_of):
    labs = {key(row): [row] for row in [*READ, *SET_ASIDE]}
    labs |= {key(first, value, "then"): [first, later(first, value)] for first, value in FOLLOWED}
    labs["graded"] = ["Zinc index|4.5|", "Zinc index|NEG|"]
    labs["remark first"] = ["Zinc index|cloudy|", "Zinc index|4.5|"]
    return cleaned(site_of(**tables(labs, CHARTED)), as_of)


def values(site, visit):
    rows = site.values.filter(visit_id=visit).select("item", "number", "category").rows()
    return {item: category if number is None else pytest.approx(number, rel=1e-3) for item, number, category in rows}


@pytest.mark.parametrize("row", READ)
def test_a_value_is_read(site, row):
    assert values(site, key(row)) == dict([READ[row]])


def test_a_bounded_value_keeps_its_bound(site):
    bounded = site.values.drop_nulls("bound").select("item", "bound")
    assert sorted(bounded.rows()) == [("platelets", ">"), ("troponin t", "<")]


@pytest.mark.parametrize("row", SET_ASIDE)
def test_a_non_result_is_missing_and_listed(site, row):
    assert values(site, key(row)) == {}
    assert site.rejects.filter(row_key=f"{key(row)}.0")["reason"].to_list() == [SET_ASIDE[row]]


@pytest.mark.parametrize(("first", "value"), FOLLOWED)
def test_a_non_result_neither_hides_nor_refreshes_an_earlier_result(site, first, value):
    visit = key(first, value, "then")
    seen = site.values.filter(visit_id=visit).select("number", "category", "count", "hours_since")
    assert seen.rows() == [(4.5, None, 1, 23.5)]
    assert site.rejects.filter(pl.col("row_key").str.starts_with(visit))["row_key"].to_list() == [f"{visit}.1"]


def test_words_that_are_results_stay(site):
    assert site.values.filter(visit_id="graded")["category"].item() == "negative"
    assert values(site, "new category") == {"rhythm": "atrial flutter"}
    # Setting it aside would let the later number change an earlier snapshot.
    assert site.values.filter(visit_id="remark first")["count"].item() == 2


def test_a_dash_on_a_chart_is_a_blank(site):
    assert list(values(site, "dash").values()) == ["alert"]


@pytest.mark.parametrize(
    ("visit", "numbers", "rejects"),
    [
        ("pair", (120, 80), []),
        ("pair in kPa", (120, 75), []),
        ("pair with its unit", (120, 80), []),
        ("palpated", (80,), []),
        ("collapse", (62, 30), []),
        ("half impossible", (80,), [("half of value", "impossible value")]),
        ("both impossible", (), [("value", "impossible value")]),
    ],
)
def test_a_blood_pressure_is_two_measurements(site, visit, numbers, rejects):
    assert values(site, visit) == dict(zip(("systolic pressure", "diastolic pressure"), numbers, strict=False))
    assert site.rejects.filter(row_key=visit).select("column_name", "reason").rows() == rejects


def test_a_finding_holds_until_a_later_number(site):
    systolic = site.values.filter(item="systolic pressure")
    assert systolic.filter(visit_id="lost pressure")["number", "category"].rows() == [(120, "unmeasurable")]
    assert systolic.filter(visit_id="regained pressure")["number", "category"].rows() == [(90, None)]


def test_a_withdrawal_takes_back_its_own_tests_value_from_then_on(site_of, as_of):
    source = site_of(
        emg_visit="\n".join(f"{visit}|{visit}|2021-11-30 00:00||F|50" for visit in "ABCDE"),
        lab_master="""
            A1|A|2021-11-30 01:00
            A2|A|2021-11-30 02:00
            B1|B|2021-11-30 02:00
            B2|B|2021-11-30 02:00
            C1|C|2021-11-30 02:00
            C2|C|2021-11-30 02:00
            D1|D|2021-11-30 02:00""",
        lab_result="""
            A1|Potassium|4.1|mmol/L|2021-11-30 01:30
            A2|Potassium|7.9|mmol/L|2021-11-30 02:30
            A2|Sodium|140|mmol/L|2021-11-30 02:30
            A2|Potassium|cancelled - wrong patient|mmol/L|2021-11-30 04:00
            B1|Potassium|7.9|mmol/L|2021-11-30 02:30
            B2|Potassium|cancelled|mmol/L|2021-11-30 04:00
            C1|Potassium|7.9|mmol/L|2021-11-30 02:20
            C2|Potassium|4.1|mmol/L|2021-11-30 02:30
            C2|Potassium|作废|mmol/L|2021-11-30 04:00
            D1|Glucose|30|mmol/L|2021-11-30 02:30
            D1|Glucose|entered in error||2021-11-30 04:00
            D1|Potassium|7.9|mmol/L|2021-11-30 02:30
            D1|Potassium|cancelled|mmol/L|2021-11-30 04:00
            D1|Potassium|5|mmol/L|2021-11-30 05:00""",
        emg_observation="""
            visit_id|observed_at|item|value|unit|recorded_at
            E|2021-11-30 01:00|BP|110/70|mmHg|2021-11-30 01:00
            E|2021-11-30 02:00|BP|62/30|mmHg|2021-11-30 02:00
            E|2021-11-30 02:00|BP|wrong patient|mmHg|2021-11-30 04:00""",
    )
    site = cleaned(source, as_of)
    assert {visit: values(site, visit) for visit in "ABCDE"} == {
        "A": {"potassium": 4.1, "sodium": 140},
        "B": {"potassium": 7.9},
        "C": {"potassium": 7.9},
        "D": {"potassium": 5},
        "E": {"systolic pressure": 110, "diastolic pressure": 70},
    }
    # A training snapshot from before the withdrawal still has the value.
    with engine.connect(source.root / "staged.duckdb") as db:
        held = db.sql(
            """SELECT visit_id, number FROM measurements JOIN visits USING (visit)
            WHERE item = 'potassium' AND known_at <= '2021-11-30 03:59'
                AND coalesce(replaced_at > '2021-11-30 03:59', true)
            ORDER BY ALL"""
        ).fetchall()
    assert held == [("A", 4.1), ("A", 7.9), ("B", 7.9), ("C", 4.1), ("D", 7.9)]


def test_a_feed_of_ambiguous_commas_needs_the_setting(site_of, as_of):
    source = tables({visit: ["Platelets|1,200|10^9/L"] for visit in "ABCDEFGHIJ"}, {})
    with pytest.raises(EdriskError, match=r'lab_result.value .* decimal = "\."'):
        cleaned(site_of(**source), as_of)
    assert values(cleaned(site_of('decimal = ","', **source), as_of), "A") == {"platelets": 1.2}


def test_one_odd_comma_on_a_quiet_night_does_not_change_the_sites_mark(site_of, as_of):
    source = tables({"A": ["Platelets|1,200|10^9/L", "Potassium|5,4|mmol/L"]}, {})
    site = cleaned(site_of(**source), as_of, Conventions(decimal_marks={"lab_result": "."}))
    assert values(site, "A") == {"platelets": 1200, "potassium": 5.4}
