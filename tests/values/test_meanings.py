"""Texts under their labels, as charts and interfaces write them. A label may end in "|" and the unit column."""

import random
import re

import polars as pl
import pytest

from edrisk.clean.meanings import interpret
from edrisk.clean.rules import Rules
from edrisk.core.errors import EdriskError
from edrisk.core.resources import RULES
from edrisk.settings.config import Site

BP, SAT, HR, RR, K, GLUCOSE = "BP", "SpO2", "HR", "RR", "K|mmol/L", "Glucose|mmol/L"
UNREADABLE, CONFLICT, IMPOSSIBLE = "unreadable value", "unit conflict", "impossible value"

# label, what it gives (a number, category or reason per meaning), and the texts
NUMBERS = [
    (BP, [62, 30], [
        "62/30 (41)", "BP 62/30 L arm", "62/30/41", "62/30 MAP 41", "62/30 mmHg (manual)", "left arm 62/30",
        "62 over 30", "^62^/^30", "62^/^30", "62\\30", "62/30 HR 120", "was 120/80, now 62/30", "62/30 @ 10:15",
        "血压62/30mmHg(左上肢)", "62/30 on noradrenaline 0.2 mcg/kg/min", "62/30 in left arm", "NIBP: 62 / 30 (41) R",
        "62/30 r/a", "Lt 62/30", "62/30, unable to get manual", "62&#x2F;30", "62/30 after 500 mL",
        "62/30 (120/80 earlier)", "62/30 mean 41",
    ]),
    (BP, [60], [
        "60/palp", "60/-", "60/", "60/?", "60/doppler", "60 by palpation", "60 systolic", "60/unrecordable",
        "60/测不出",
    ]),
    (BP, [UNREADABLE, 40], ["?/40", "-/40"]),
    (BP, [120], ["120/8.0.1"]),
    (SAT, [71], [
        "71% RA", "71 RA", "2 L/min 71%", "71% on CPAP 10", "RA 71%", "71% on 15L NRB", "71 on 2 L", "71% 15L NRB",
        "15L NRB 71%", "71/RA", "71 R/A", "71/2L", "SpO2 71%", "71% (FiO2 40%)", "71% on 60% venturi",
        "71% 40% Venturi", "71% (target 88-92%)", "71 L", "71%(未吸氧)", "71% 吸氧3L/min", "71% 2 lpm", "on RA 71%",
        "71% refused oxygen", "71% target 88 - 92", "71% on O2 40%", "dropped to 71",
    ]),
    (HR, [160], [
        "160 AF", "HR 160 irregular", "AF 160", "AF @ 160", "160 in AF", "160 AF/RVR", "160 bpm irregular",
        "160次/分 房颤", "HR-160", "160 flutter 2:1", "160 x2", "P160", "160 (60-100)", "160/分", "160 on 12 lead",
        "160, no artefact", "'160", "160 agitated",
    ]),
    (RR, [6], ["6 shallow", "6, no apnoea", "6 on 2L"]),
    ("GCS", [3], [
        "3/15", "3T", "E1V1M1", "E1VTM1", "3 out of 15", "1+1+1", "E1 V1 M1 = 3/15", "GCS3", "3分(E1V1M1)", "3T/15",
        "1/1/1",
    ]),
    ("GCS", [7], [
        "GCS 7 (E2 V1 M4)", "M4 V1 E2", "E:2 V:1 M:4", "eyes 2, verbal 1, motor 4", "7 (2+1+4)", "7 (M4)", "7, was 15",
    ]),
    ("GCS motor", [4], ["4 - withdraws", "M4", "4/6", "E2V1M4", "Withdraws", "4=withdraws from pain"]),
    ("Pain", [7], ["7/10", "7 / 10 chest", "7 out of 10", "severe 7/10"]),
    (K, [7.9], [
        "7.9 CH", "H 7.9", "7.9 mmol", "7.9 repeat not done", "7.9 prior to dialysis", "7.9 危急值", "危急值：7.9",
        "7.9 (not haemolysed)", "7.9(无溶血)", "7.9 non-hemolyzed", "7.9 hemolysis: none",
        "7.9 phoned to Dr X at 10:15", "7.9 phoned to 4412 on 2021-03-04", "^7.9", "^7.9^mmol/L", "=^7.9", "7.9^^",
        "\\H\\7.9\\N\\", "<b>7.9</b>", "7.9\\.br\\CRITICAL", "7.9 (3.5-5.0)", "7.9 (prev 4.0)", "7.9, repeat in 2 h",
        "7.9 see comment", "7.9 repeat pending", "K+ 7.9", "7,9 CH", "7.9 mEq/L", "7.9 mmol/L CH", "7.9 C", "K-7.9",
        '="7.9"', "7.9 called/read back", "7.9 未见溶血", "7.9 溶血(-)",
    ]),
    ("Temp", [40], [
        "40 °C (104 °F)", "104 F oral", "104°F (40°C)", "40 tympanic", "T40.0", "40&deg;C", "104 deg F rectal",
    ]),
    ("Base excess", [-12], ["BE -12", "BE-12", "-12 CL", "^-12"]),
    ("O2 flow", [15], ["15L NRB", "on 15 L/min", "15 litres via mask", "NRB 15L", "15升/分"]),
    ("FiO2", [0.4], ["40% Venturi", "0.4 via ETT"]),
    ("Glucose", [1.11], ["20 mg/dL CL", "Glucose (mg/dL): 20", "20 (mg/dL) phoned", "20 mg/dL (1.1 mmol/L)"]),
    ("Glucose (mg/dL)", [1.11], ["20 mg/dL", "20 mg% low"]),
    ("Glucose|n/a", [1.11], ["20 mg/dL"]),
    ("CK", [99999], ["99999"]),
]  # fmt: skip
NO_NUMBER = [
    (SAT, [UNREADABLE], [
        "on 2L", "15L NRB", "15L", "NRB 15", "HFNC 40L 60%", "35% mask", "15 L/min", "88 -> 95", "95 -> 71 L",
        "88% RA, 95% on 2L", "40% venturi", "HR 80", "target 88-92",
    ]),
    (HR, [UNREADABLE], ["7O", "12o", "1O5", "7#2"]),
    (HR, [UNREADABLE], [
        "150-160", "150 to 160", "^150^-^160", "80, up to 160", "2+", "80 then 160", "BP 120/80", "no asystole",
        "80/160",
    ]),
    (BP, [UNREADABLE], [
        "120/80 lying 70/40 standing", "120/80 -> 90", "MAP 41", "30 diastolic", "120/80 then 60 palp",
    ]),
    ("GCS", [UNREADABLE], ["15/3", "9 (E1V1M1)", "E2 M4", "E5V5M6", "E4V5M6 -> E1V1M1"]),
    ("GCS motor", [UNREADABLE], ["M tympanic"]),
    ("Pain", [UNREADABLE], ["3/5"]),
    (K, [UNREADABLE], [
        "repeat in 2 h", "repeat 2h", "tube 2", "4.0 -> 7.9 H", "7.9 (5.2)", "up 2.0", "<>^5", "see ²3", "was 4.0",
        "2 samples sent",
    ]),
    (GLUCOSE, [UNREADABLE], ["22 milligrams per decilitre", "22 mg dl", "22 mg/dL (22 mmol/L)"]),
    ("Base excess", [UNREADABLE], ["BE - 12", "minus 12.5"]),
    (GLUCOSE, [CONFLICT], ["22 mg/dL", "22 mg/dL CL", "22 L mg/dL phoned", "22 foo/bar", "22 mg"]),
    ("Glucose (mmol/L)", [CONFLICT], ["22 mg/dL"]),
    ("Temp|°C", [CONFLICT], ["40 F"]),
    ("Zinc|µmol/L", [CONFLICT], ["12 mg/L"]),
    (SAT, [IMPOSSIBLE], ["0", "0% RA"]),
    (BP, ["unmeasurable"] * 2, [
        "unrecordable", "Not palpable", "测不出", "血压测不到", "unrecordable x2", "unrecordable, last 120/80",
    ]),
    (SAT, ["unmeasurable"], ["unobtainable", "undetectable on 15L NRB", "no trace"]),
    (HR, ["unmeasurable"], ["no pulse", "asystole", "触不到", "80, no pulse", "unable to palpate"]),
    ("GCS", ["too low"], ["2T"]),
    (RR, ["unmeasurable"], ["apnoea", "Apneic", "呼吸停止"]),
    (GLUCOSE, ["too low"], ["LO", "low", "reads LO", "<<<", "below measuring range", "低于检测下限"]),
    (GLUCOSE, ["too high"], [
        "HI", "High", ">>>", "&gt;&gt;&gt;", "HI - lab sample sent", "above the measuring range", "超出检测上限",
    ]),
    ("O2 flow", ["room air"], ["RA", "R/A", "None (Room air)"]),
    ("Paracetamol|mg/L", ["negative"], ["not detected"]),
    ("Wound", ["2 cm laceration"], ["2 cm laceration"]),
    ("Rhythm", ["a &amp; v paced"], ["A &amp; V paced"]),
    ("AVPU", ["unresponsive"], ["Unable to rouse", "Does not respond to voice or to painful stimulus"]),
    ("AVPU", ["alert"], ["Alert and oriented to person, place and time"]),
    ("O2 device", ["yes"], ["High flow nasal cannula, heated and humidified"]),
]  # fmt: skip
KINDS = [
    (K, "spoiled", [
        "haemolysed", "6.9 haemolysed", "6.9 not reported", "clotted", "ERROR", "QNS", "6.9 unable to report",
        "标本溶血", "6.9 not clotted, haemolysed",
    ]),
    (BP, "spoiled", ["unable to obtain", "unrecordable - patient agitated", "unrecordable, cuff leak"]),
    (HR, "spoiled", ["0 leads off", "asystole alarm, leads off", "250 artefact"]),
    ("AVPU", "spoiled", ["alert - invalid entry"]),
    (GLUCOSE, "spoiled", ["low battery"]),
    (K, "withdrawn", ["cancelled - wrong patient", "7.9 entered in error", "作废", "CANC", "cancelled, haemolysed"]),
    (K, None, ["", "pending", "not done", "see note 2", "None", "-", "9999999", "99999", "-9999"]),
    (BP, None, [
        "refused", "unable to obtain - patient refused", "unable to obtain - in CT", "unobtainable, off unit",
        "0 refused",
    ]),
    ("Zinc", None, [
        "9999999", "9999999.0", "9,999,999", "-9999", "99999", ".", ".A", "._", "<NA>", "NaT", "#NULL!", "NA_real_",
        "\\N",
    ]),
]  # fmt: skip
BOUNDS = {
    ">^33.3": (">", 33.3), "&lt;1.1": ("<", 1.1), "&amp;lt;1.1": ("<", 1.1), "&#60;1.1": ("<", 1.1),
    "&gt; 33.3 CH": (">", 33.3), "\\X3C\\1.1": ("<", 1.1), ">\\S\\33.3": (">", 33.3), "gt33.3": (">", 33.3),
    "HI >33.3": (">", 33.3), "33.3以上": (">", 33.3), '{"value": 1.1, "comparator": "<", "unit": "mmol/L"}': ("<", 1.1),
    "-> 2.2": (None, 2.2),
}  # fmt: skip


def meanings(cases, n_rows=1):
    rows = [(*f"{label}|".split("|")[:2], text) for label, text in dict.fromkeys(cases)]
    spellings = pl.DataFrame(rows, schema=["label", "unit", "text"], orient="row").with_columns(
        source_table=pl.lit("emg_observation"), specimen=pl.lit(""), n_rows=n_rows
    )
    found = interpret(spellings, Rules.load(RULES), Site.model_construct(), {})[0]
    return found.with_columns(case=pl.format("{}|{}", "label", "unit").str.strip_suffix("|"))


def each(groups):
    return [(label, text, expected) for label, expected, texts in groups for text in texts]


@pytest.fixture(scope="module")
def table():
    cases = [(label, text) for label, text, _ in each([*NUMBERS, *NO_NUMBER, *KINDS])]
    return meanings(cases + [(GLUCOSE, text) for text in BOUNDS])


@pytest.mark.parametrize(("label", "text", "expected"), each([*NUMBERS, *NO_NUMBER]))
def test_a_text_under_its_item(table, label, text, expected):
    rows = table.filter(case=label, text=text).sort("item", descending=True)
    found = [reason or category or number for reason, category, number in rows["reason", "category", "number"].rows()]
    assert found == [each if isinstance(each, str) else pytest.approx(each, rel=1e-3) for each in expected]
    assert label.startswith("Zinc") or not rows["item"].str.contains("[", literal=True).any()


@pytest.mark.parametrize(("label", "text", "kind"), each(KINDS))
def test_why_there_is_no_result(table, label, text, kind):
    assert table.filter(case=label, text=text)["reason", "no_result_kind"].rows() == [("no result", kind)]


@pytest.mark.parametrize("text", BOUNDS)
def test_a_bound_survives_its_encoding(table, text):
    assert table.filter(case=GLUCOSE, text=text)["bound", "number"].rows() == [BOUNDS[text]]


def test_a_unit_among_remarks_keeps_the_value_apart():
    table = meanings([("Creatinine", "3.5 U/L phoned"), ("K", "31 furlongs/h CH")]).sort("item")
    assert table["item", "number"].rows() == [("creatinine [iu/l]", 3.5), ("potassium [furlongs/h]", 31)]


def test_only_a_feed_full_of_ambiguous_numbers_asks_for_the_setting():
    cases = [("Platelets", text) for text in ("1,200", "1,300 H phoned", "250")]
    assert meanings(cases).sort("text")["reason"].to_list() == [UNREADABLE, UNREADABLE, None]
    with pytest.raises(EdriskError, match="decimal = "):
        meanings(cases, n_rows=10)


def test_fuzzed_texts_never_crash_and_give_only_numbers_that_they_hold():
    chance = random.Random(11)
    words = [word for _, text, _ in each([*NUMBERS, *NO_NUMBER, *KINDS]) for word in re.findall(r"[^\W\d]+|\W", text)]
    words = [word for word in words if word not in ("Withdraws", "withdraws", "None", "none")]

    def piece():
        kind = chance.random()
        if kind < 0.3:
            return str(round(chance.expovariate(1 / 40), chance.choice([None, 1]))) + chance.choice(" /;-%(")
        return chance.choice(words) + chance.choice(["", " "]) if kind < 0.97 else chr(chance.randrange(0x800))

    labels = [BP, SAT, HR, K, GLUCOSE, "GCS", "GCS motor", "Pain", "Base excess", "O2 flow", "AVPU", "Zinc"]
    table = meanings(
        (chance.choice(labels), "".join(piece() for _ in range(chance.randint(1, 6)))) for _ in range(20_000)
    )
    assert table.select(pl.coalesce("reason", "category", "number").is_not_null().all()).item()
    read = table.drop_nulls("number")
    assert len(read) > 1000
    for item, text, number in read["item", "text", "number"].rows():
        # A space may part thousands, and a mark before the digits may be punctuation.
        texts = f"{text};{re.sub(' +(?=[0-9]{3})', '', text)}".replace(",", ".")
        held = [float(run) for run in re.findall(r"(?<![0-9])(?=([0-9]+(?:\.[0-9]+)?|\.[0-9]+))", texts)]
        total = sum(map(int, re.findall("[0-9]+", text)))
        assert abs(number) in held or (item, number) == ("gcs", total), (item, text, number)
