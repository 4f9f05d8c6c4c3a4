"""No patient with a red flag is under high: over ages, units and spellings, and whatever the model."""

import random
import tarfile
import tomllib

import pytest

from edrisk.commands.train import train
from edrisk.core import resources
from edrisk.workspace.folder import Workspace
from tests.demo_site import SHARED_DATA
from tests.safety.ward import Ward
from tests.stored.make import ARCHIVE

pytestmark = pytest.mark.slow

RULES = tomllib.loads((resources.RULES / "red_flags.toml").read_text(encoding="utf-8"))
SAME = (1, 0)
# By item: its labels, its units as (factor, offset) from the limit's unit, and the range that patients survive.
ITEMS = {
    "heart rate": (["HR", "Pulse", "心率", "8867-4"], {None: SAME, "bpm": SAME, "次/分": SAME}, (0, 300)),
    "respiratory rate": (["RR", "Resp rate", "呼吸"], {None: SAME, "breaths/min": SAME}, (0, 100)),
    "systolic pressure": (["SBP", "收缩压"], {"mm[Hg]": SAME, "kPa": (1 / 7.50062, 0)}, (30, 300)),
    "oxygen saturation": (["SpO2", "血氧饱和度"], {"%": SAME, None: SAME}, (30, 100)),
    "temperature": (["Temp", "体温"], {"°C": SAME, "degF": (1.8, 32)}, (20, 44)),
    "gcs": (["GCS", "Glasgow coma score"], {None: SAME}, (3, 15)),
    "ph": (["pH", "Arterial pH"], {None: SAME}, (6.5, 7.9)),
    "paco2": (["pCO2", "二氧化碳分压"], {"mmHg": SAME, "kPa": (1 / 7.50062, 0)}, (8, 320)),
    "potassium": (["K+", "血清钾", "2823-3"], {"mmol/L": SAME, "mEq/L": SAME, None: SAME}, (1, 12)),
    "sodium": (["Na", "Sodium, serum"], {"mmol/L": SAME, "mEq/L": SAME}, (95, 240)),
    "glucose": (["Glucose", "POC glucose", "血糖"], {"mmol/L": SAME, "mg/dL": (18.015, 0)}, (0, 100)),
    "lactate": (["Lactic acid", "乳酸"], {"mmol/L": SAME, "mg/dL": (9.009, 0)}, (0.3, 30)),
    "calcium": (["Ca", "总钙"], {"mmol/L": SAME, "mg/dL": (4.008, 0)}, (0.8, 6)),
    "haemoglobin": (["Hb", "Hemoglobin"], {"g/L": SAME, "g/dL": (0.1, 0), "mmol/L": (0.06207, 0)}, (15, 200)),
    "platelets": (["PLT", "血小板计数"], {"10^9/L": SAME, "K/uL": SAME}, (1, 600)),
}
AGES = {
    "3 days": 0.008,
    "6 months": 0.5,
    "2": 2,
    "4.9": 4.9,
    "5": 5,
    "11岁": 11,
    "15": 15,
    "16": 16,
    "60": 60,
    ">89": 90,
}
SPELLINGS = ["{}", "{}", " {} ", "{} CH", "{}↑", "H {}", "{} 危急值", "{} (rechecked)", "^{}", "{} !"]


def limits(item, age):
    band = next((band for band, end in RULES["ages"].items() if age < end), None)
    own = RULES["items"][item] | RULES["items"][item].get("ages", {}).get(band, {})
    return own.get("low", -1e9), own.get("high", 1e9)


def random_ward(seed, size=600):
    """The ward, and whether each visit's value is past its limit."""
    chance, ward, expected = random.Random(seed), Ward(), {}
    while len(expected) < size:
        item, age = chance.choice(list(ITEMS)), chance.choice(list(AGES))
        labels, units, (least, most) = ITEMS[item]
        low, high = limits(item, AGES[age])
        near = chance.choice([low, high]) + chance.gauss(0, (most - least) / 20)
        value = near if least <= near <= most else chance.uniform(least, most)
        value = round(value) if item == "gcs" else value
        # Rounding for the chart may carry a value across its limit.
        if item != "gcs" and min(abs(value - low), abs(value - high)) < 0.02 + value / 500:
            continue
        visit, unit = f"V{len(expected)}", chance.choice(list(units))
        factor, offset = units[unit]
        text = chance.choice(SPELLINGS).format(value if item == "gcs" else f"{value * factor + offset:.2f}")
        ward.admit(visit, {}, age=age, sex=chance.choice("FM"), departed_at=chance.choice([None, 0.1]))
        chance.choice([ward.chart, ward.lab])(visit, chance.choice(labels), text, unit)
        expected[visit] = not low < value < high
    return ward, expected


@pytest.fixture(params=["synthetic", "released", pytest.param("danish_ed", marks=pytest.mark.drill)])
def any_model(request, tmp_path):
    if request.param == "synthetic":
        return request.getfixturevalue("workspace")
    if request.param == "released":
        with tarfile.open(ARCHIVE.with_name("workspace-0.1.0.tar.xz")) as stored:
            stored.extractall(tmp_path, filter="data")
        return Workspace(tmp_path)
    if not (SHARED_DATA / "danish_ed").exists():
        pytest.skip("The public data are not here.")
    (tmp_path / "edrisk.toml").write_text(
        f"sources.main.location = '{SHARED_DATA / 'danish_ed'}'\noutcome.horizon = '30d'\ntraining.landmarks = ['2h']\n"
    )
    train(tmp_path, "2012-01-01")
    return Workspace(tmp_path)


def test_whoever_is_past_a_limit_is_flagged_and_at_least_high(any_model):
    ward, expected = random_ward(seed=0)
    night = ward.night(any_model)
    assert 200 < sum(expected.values()) < 450
    assert {visit: row["red_flag"] is not None for visit, row in night.items()} == expected
    assert {row["risk_band"] for row in night.values() if row["red_flag"]} <= {"high", "very_high"}
    assert all(row["risk"] < 0.05 for row in night.values() if row["risk_band"] == "low")
