"""One night of a ward in which each patient has one oddity."""

import polars as pl
import pytest

from edrisk.core.errors import EdriskError
from edrisk.safety.bands import in_force
from edrisk.safety.findings import FLAG
from edrisk.safety.ignorance import understated
from edrisk.settings.config import BandCuts, Bands
from tests.safety.ward import WELL, Ward

pytestmark = pytest.mark.slow

# By visit: what is charted after a well first set, and the flag.
FLAGS = {
    "slow": (("Heart rate", 25), "Heart rate 25 /min"),
    "asystole": (("Pulse", 0), "Heart rate 0 /min"),
    "at the limit": (("Heart rate", 40), "Heart rate 40 /min"),
    "potassium": (("K", 8.5, "mEq/L"), "Potassium 8.5 mmol/L"),
    "coma": (("GCS", 3), "Glasgow Coma Scale 3"),
    "lactate": (("Lactate", 135, "mg/dL"), "Lactate 15 mmol/L"),
    "acid": (("pH", 6.8), "pH 6.8"),
    "venous acid": (("Venous pH", 6.8), "pH 6.8"),
    "by its parts": (("血清钾(K+) 电极法", 8.5, "10*-3.eq/L"), "Potassium 8.5 mmol/L"),
    "hypo": (("Glucose", 1.2, "mmol/L"), "Glucose 1.2 mmol/L"),
    "hypo in any unit": (("Glucose", 1.2), "Glucose 1.2"),
    "no sugar": (("Glucose", 0, "mg/dL"), "Glucose 0 mmol/L"),
    "salt": (("Sodium", 225, "mmol/L"), "Sodium 225 mmol/L"),
    "cold": (("Temperature", 86, "°F"), "Temperature 30 °C"),
    "avpu": (("AVPU", "U"), "Consciousness: unresponsive"),
    "to pain": (("神志", "昏睡"), "Consciousness: responds only to pain"),
    "on air": (("SpO2 (room air)", 65), "Oxygen saturation 65 %"),
    "no oxygen": (("血氧饱和度(未吸氧)", 65), "Oxygen saturation 65 %"),
    "corrected pH": (("pH(T)", 6.75), "pH 6.75"),
    "hydrogen": (("H+", 150, "nmol/L"), "Hydrogen ion 150 nmol/L"),
    "remark": (("SpO2", "71% RA"), "Oxygen saturation 71 %"),
    "scale": (("GCS", "3/15"), "Glasgow Coma Scale 3"),
    "with its mean": (("BP", "62/30 (41)"), "Systolic pressure 62 mmHg"),
    "no pressure": (("BP", "unrecordable"), "Systolic pressure unmeasurable"),
    "meter": (("Glucose", "LO"), "Glucose too low to measure"),
    "beyond the meter": (("Glucose", ">33.3", "mmol/L"), "Glucose >33.3 mmol/L"),
}
WARNINGS = {
    "garbled": (("Heart rate", "7#2"), "Heart rate: the newest entry could not be read"),
    "sensor": (("SpO2", 0), "Oxygen saturation: the newest entry is impossible"),
    "two units": (("Glucose", "22 mg/dL", "mmol/L"), "Glucose: the newest entry has two different units"),
    "haemolysed": (("Potassium", "7.9 haemolysed"), "Potassium: the newest entry failed or was spoiled"),
    "elsewhere": (("Potassium", "See comment"), "Potassium: the newest entry could not be read"),
    "stand-in": (("Potassium", 9999999), "Potassium: the newest entry could not be read"),
    "failed cuff": (("BP", "---/---"), "Systolic pressure: the newest entry could not be read"),
    "low grade": (("Temperature", "low grade"), "Temperature: the newest entry could not be read"),
    "interval": (("RR", 820, "ms"), "Respiratory rate: the newest entry is in the unit of something else"),
    "drowsy": (("AVPU", "V"), "The patient is not fully alert"),
    "odd word": (("AVPU", "floppy-ish"), "Consciousness: the newest entry could not be read"),
    "either unit": (("Lactate", 15), "Lactate: the unit is missing or unknown"),
    "odd unit": (("Potassium", 4, "furlongs"), "Potassium: the unit is missing or unknown"),
    "open bound": (("Platelets", "<50"), "Platelets <50 10^9/L may be life-threatening"),
}
QUIET = {
    "inside the limit": ("Heart rate", 41),
    "awaited": ("Potassium", "pending"),
    "fine in any unit": ("Lactate", 1.1),
    "urine": ("Urine glucose", 55, "mmol/L"),
    "harmless bound": ("Lactate", "<0.5", "mmol/L"),
    "no drug": ("Paracetamol", "negative"),
    "microscopy": ("WBC", 0, "/hpf"),
    "gas calcium": ("Calcium (ABG)", 1.18, "mmol/L"),
    "not a vital": ("Cholesterol", "1.2.3"),
    "awake": ("AVPU", "Alert and oriented"),
}


@pytest.fixture(scope="module")
def night(site):
    ward = Ward().admit("well")
    for visit, entry in ({v: e for v, (e, _) in (FLAGS | WARNINGS).items()} | QUIET).items():
        ward.admit(visit).chart(visit, *entry)
    ward.admit("recovered").chart("recovered", "Heart rate", 25, at=1).chart("recovered", "Heart rate", 70)
    ward.admit("read again").chart("read again", "SpO2", 0, at=1).chart("read again", "SpO2", 97)
    ward.admit("then garbled").chart("then garbled", "Heart rate", 25, at=1).chart("then garbled", "Heart rate", "7#2")
    ward.admit("tie").chart("tie", "SBP", 60).chart("tie", "SBP", 120)
    ward.admit("several").chart("several", "Heart rate", 161).lab("several", "Potassium", 9.5)
    ward.admit("corrected").lab("corrected", "K", 8.5, test="C").lab("corrected", "K", 4.5, resulted=0.2, test="C")
    ward.admit("withdrawn").lab("withdrawn", "K", 8.5, test="W")
    ward.lab("withdrawn", "K", "cancelled - wrong patient", resulted=0.2, test="W")
    ward.admit("other cancelled").lab("other cancelled", "K", 8.5).lab(
        "other cancelled", "K", "cancelled", resulted=0.2
    )
    ward.admit("not yet").lab("not yet", "Potassium", 8.5, resulted=-0.1)
    ward.admit("gone home", departed_at=0.7).lab("gone home", "Potassium", 8.5).chart("gone home", "GCS", 3)
    ward.admit("no time").lab("no time", "Potassium", 8.5, resulted="soon").lab("no time", "Potassium", 4)
    ward.admit("1900").lab("1900", "K", 7.1, at="1900-01-01 00:00", resulted=0.2).lab(
        "1900", "K", 4, at=1.5, resulted=1
    )
    ward.admit("two labels").lab("two labels", "K", 8.5, test="D").admit("a neighbour")
    ward.tables["lab_master"].append({"test_id": "D", "visit_id": "a neighbour", "collected_at": 1})
    ward.admit("tube").lab("tube", "Potassium", 8.5, "mmol/L", specimen="gold top")
    ward.admit("midstream").lab("midstream", "pH", 6.2, specimen="中段尿")
    ward.admit("tube, then blood").lab("tube, then blood", "K", 8.5, "mmol/L", at=1.5, specimen="gold top")
    ward.lab("tube, then blood", "K", 4.2)
    ward.admit("then odd").lab("then odd", "K", 8.5, at=1.5).lab("then odd", "K", 4, "mmol/24h")
    ward.admit("then open").chart("then open", "SpO2", 60, at=1).chart("then open", "SpO2", "<90")
    ward.admit("taken tomorrow").lab("taken tomorrow", "K", 8.5, at=-23)
    ward.admit("taken last year").lab("taken last year", "K", 8.5, at=8760).lab("taken last year", "K", 4)
    ward.admit("in parts").chart("in parts", "GCS eye", 1).chart("in parts", "GCS verbal", 2)
    ward.chart("in parts", "GCS motor", 5)
    ward.admit("six weeks", WELL | {"Heart rate": 150, "Respiratory rate": 48, "Blood pressure": "72/40"}, age="6/52")
    ward.admit("at home", {"HR": 70, "SpO2": 97, "SBP": 120}, complaint="Found unconscious at home")
    ward.admit("labs only", {"Na": 140, "K": 4, "Bicarbonate": 24})
    ward.admit("stale", {}, arrived_at=60).chart("stale", "HR", 70, at=59).chart("stale", "BP", "120/80", at=59)
    ward.chart("stale", "SpO2", 98, at=59)
    ward.admit("rescued").order("rescued", "CPR started").chart("rescued", "SBP", 55)
    ward.admit("dead").chart("dead", "Heart rate", 0).order("dead", "Patient died", at=0.4)
    ward.admit("infant 58", WELL | {"Respiratory rate": 38}, age="6 months").chart("infant 58", "Heart rate", 58)
    ward.admit("infant 140", WELL | {"Heart rate": 140, "Respiratory rate": 38}, age="6 months")
    ward.admit("ageless", age=None).admit("one reading", {"Temperature": 36.8})
    ward.admit("found", {"Temperature": 36.8}, complaint="unresponsive").admit("woke", complaint="unresponsive")
    ward.admit("dissection", complaint="aortic dissection")
    ward.admit("shocked", WELL | {"Heart rate": 125, "Blood pressure": "85/60"})
    return ward.night(site)


def seen(row):
    return row["risk_band"], row["red_flag"], row["data_warning"]


@pytest.mark.parametrize(
    "visit",
    ["well", "recovered", "read again", "corrected", "withdrawn", "not yet", "midstream", "tube, then blood", *QUIET],
)
def test_a_well_patient_has_neither_flag_nor_warning(night, visit):
    assert seen(night[visit])[1:] == (None, None)
    assert night[visit]["risk_band"] in ("low", "moderate")


def test_a_well_patient_is_low(night):
    assert night["well"]["risk_band"] == "low"


@pytest.mark.parametrize("visit", FLAGS)
def test_a_deadly_value_is_flagged(night, visit):
    assert night[visit]["red_flag"] == FLAGS[visit][1]
    assert night[visit]["risk_band"] in ("high", "very_high")


@pytest.mark.parametrize("visit", WARNINGS)
def test_an_entry_that_cannot_be_used_withholds_low(night, visit):
    assert seen(night[visit]) == (None, None, WARNINGS[visit][1])


def test_a_grave_chart_is_not_low(night):
    assert "low" not in (night["dissection"]["risk_band"], night["shocked"]["risk_band"])
    scores = pl.DataFrame(
        {"visit_id": [*"abcd"], "risk": [0.01, 0.01, 0.2, 0.01], "grave_findings": ["x", None, "x", "x"]}
    )
    flags = pl.DataFrame({"visit_id": ["d"], "kind": [FLAG]})
    warned = understated(scores, flags, BandCuts(moderate=0.05, high=0.3, very_high=0.5))
    assert warned["visit_id", "note"].rows() == [("a", "The chart is graver than this risk suggests: x")]


def test_a_flag_leaves_the_risk_as_the_model_gave_it(night):
    # An entry without a time raises a flag, and reaches no model.
    assert night["no time"]["risk"] == pytest.approx(night["well"]["risk"], rel=0.05)
    assert night["withdrawn"]["risk"] == night["well"]["risk"]


@pytest.mark.parametrize(
    ("visit", "flag", "warning"),
    [
        ("then garbled", "Heart rate 25 /min", "Heart rate: the newest entry could not be read"),
        ("tie", "Systolic pressure 60 mmHg", None),
        ("several", "Potassium 9.5 mmol/L; Heart rate 161 /min", None),
        ("other cancelled", "Potassium 8.5 mmol/L", None),
        ("gone home", "Potassium 8.5 mmol/L, reported after departure", None),
        ("no time", "Potassium 8.5 mmol/L", "Potassium: an entry has no usable time"),
        ("two labels", "Potassium 8.5 mmol/L", "Potassium: an entry has no usable time"),
        ("then odd", "Potassium 8.5 mmol/L", "Potassium: the unit is missing or unknown"),
        ("then open", "Oxygen saturation 60 %", "Oxygen saturation <90 % may be life-threatening"),
        ("taken tomorrow", "Potassium 8.5 mmol/L", "Potassium: an entry has no usable time"),
        ("taken last year", "Potassium 8.5 mmol/L", "Potassium: an entry has no usable time"),
        ("in parts", "Glasgow Coma Scale 8", None),
        ("at home", "Complaint of coma, not assessed since", None),
        ("1900", "Potassium 7.1 mmol/L", None),
        ("tube", "Potassium 8.5 mmol/L", None),
        ("rescued", "Systolic pressure 55 mmHg", None),
        ("infant 58", "Heart rate 58 /min", "The model has seen too few infants"),
        ("found", "Complaint of coma, not assessed since", "Almost nothing has been measured in the last 24 hours"),
    ],
)
def test_the_latest_value_decides(night, visit, flag, warning):
    assert seen(night[visit])[1:] == (flag, warning)
    assert night[visit]["risk_band"] in ("high", "very_high")


def test_the_rescued_have_flags_and_no_risk_and_the_dead_neither(night):
    assert (night["rescued"]["status"], night["rescued"]["risk"]) == ("event_recorded", None)
    assert (night["dead"]["status"], *seen(night["dead"])) == ("event_recorded", None, None, None)


def test_a_complaint_is_flagged_only_until_the_patient_is_assessed(night):
    assert night["woke"]["red_flag"] is None


@pytest.mark.parametrize(
    ("visit", "warning"),
    [
        ("infant 140", "The model has seen too few infants"),
        ("six weeks", "The model has seen too few infants"),
        ("labs only", "No vital sign has been taken in the last 24 hours"),
        ("stale", "Almost nothing has been measured in the last 24 hours"),
        ("ageless", "Age is not known"),
        ("one reading", "Almost nothing has been measured in the last 24 hours"),
    ],
)
def test_ignorance_is_no_ground_for_low(night, visit, warning):
    assert seen(night[visit])[1:] == (None, warning)
    assert night[visit]["risk_band"] != "low"


def test_low_ends_at_five_percent_unless_the_site_sets_thresholds():
    cuts = BandCuts(moderate=0.4, high=0.6, very_high=0.8)
    assert in_force(cuts, Bands()) == BandCuts(moderate=0.05, high=0.6, very_high=0.8)
    assert in_force(cuts, Bands(thresholds=cuts)) == cuts


def test_an_edit_takes_effect_at_the_next_run_in_any_unit(workspace):
    ward = Ward().admit("V").lab("V", "Glucose", 3.5, "mmol/L")
    assert ward.night(workspace)["V"]["red_flag"] is None
    (workspace.rules / "red_flags.toml").write_text('[items.glucose]\nunit = "mg/dL"\nlow = 70\n')
    assert ward.night(workspace)["V"]["red_flag"] == "Glucose 3.5 mmol/L"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[items.potasium]\nlow = 1", "items.potasium is not an item"),
        ("[items.potassium]\n[items.K]", "both the item 'potassium'"),
        ("[items.glucose]\nlow = 1", "items.glucose needs a unit"),
        ('[items.glucose]\nunit = "mmHg"\nlow = 1', "mmHg does not convert"),
        ("[items.ph]\nlow = 8\nhigh = 7", "low must be below high"),
        ("[items.ph]\nlow = nan", "items.ph.low"),
        ("[items.ph]\nages.baby = { low = 7 }", "ages.baby is not one of the bands"),
        ("[items.ph]\nlo = 7", "items.ph.lo: unknown key"),
        ("", "items"),
    ],
)
def test_a_faulty_edit_is_named(workspace, text, message):
    (workspace.rules / "red_flags.toml").write_text(text)
    with pytest.raises(EdriskError, match=rf"red_flags\.toml.*{message}"):
        Ward().admit("V").night(workspace)


def test_a_new_label_is_watched_at_once_and_a_broken_vocabulary_stops_nothing(workspace, caplog):
    ward, items = Ward().admit("V").lab("V", "Kalium", 8.5).chart("V", "HR", 20), workspace.rules / "items.toml"
    items.write_text(items.read_text(encoding="utf-8").replace('"K+",', '"K+", "Kalium",'), encoding="utf-8")
    assert ward.night(workspace)["V"]["red_flag"] == "Heart rate 20 /min; Potassium 8.5 mmol/L"
    items.write_text("[items")
    assert ward.night(workspace)["V"]["red_flag"] == "Heart rate 20 /min"
    assert "items.toml is not valid TOML" in caplog.text


def test_a_urine_strips_ph_is_no_flag_and_hides_no_blood_gas(workspace):
    ward = Ward()
    for visit, ph in enumerate(["5.0", "5.5", "6.0", "6.5", "6.5"] * 2):
        ward.admit(f"urine {visit}").lab(f"urine {visit}", "pH", ph)
    rows = ward.admit("acid").lab("acid", "pH", "6.84").admit("either").lab("either", "pH", "7.0").night(workspace)
    assert {visit: row["red_flag"] for visit, row in rows.items() if row["red_flag"]} == {"acid": "pH 6.84"}
    assert rows["either"]["data_warning"] == "pH: the newest entry may be of blood or of urine"
