import re
from pathlib import Path

import polars as pl
import pytest

from edrisk.core.errors import EdriskError
from edrisk.core.resources import RULES
from edrisk.values.vocabulary import Vocabulary

VOCABULARY = Vocabulary.load(RULES)
COLUMNS = dict.fromkeys(["label", "specimen", "unit"], pl.String)
DATA = Path(__file__).parents[3] / "shared" / "data"


def resolve(label, specimen=None, unit=None, vocabulary=VOCABULARY):
    return vocabulary.resolve(pl.DataFrame([(label, specimen, unit)], schema=COLUMNS, orient="row")).row(0, named=True)


@pytest.mark.parametrize(
    ("label", "specimen", "unit", "item"),
    [
        ("K+", None, "mEq/L", "potassium"),
        ("血清钾", None, "mmol/L", "potassium"),
        ("钾（K）", "血浆", None, "potassium"),
        ("Potassium, Whole Blood", "Blood", "MMOL/L", "potassium"),
        ("Potassium [Moles/volume] in Serum or Plasma", None, "millimole per liter", "potassium"),
        ("2823-3", "N/A", None, "potassium"),
        ("Vitamin K", None, None, "vitamin k"),
        ("Na/K ratio", None, None, "na k ratio"),
        ("Magnesium (Mg)", None, "mg/dL", "magnesium"),
        ("heart_rate", None, "bpm", "heart rate"),
        ("NIMAP", None, None, "mean arterial pressure"),
        ("Calcium (ABG)", None, "mmol/L", "ionised calcium"),
        ("钙", "动脉血", "mmol/L", "ionised calcium"),
        ("Total calcium", "arterial", "mmol/L", "calcium"),
        # Specimens
        ("Potassium", "Li-Hep plasma", "mmol/L", "potassium"),
        ("白细胞计数", "EDTA抗凝血", "10^9/L", "white cells"),
        ("Platelets", "Vollblut", "Gpt/l", "platelets"),
        ("Glucose", "Venous blood", "mg/dL", "glucose"),
        ("Glucose", "Urine", "mg/dL", "glucose (urine)"),
        ("Urine glucose", None, "mmol/L", "glucose (urine)"),
        ("尿糖", None, "mmol/L", "glucose (urine)"),
        ("Glucose, CSF", "Cerebrospinal Fluid", "mg/dL", "glucose (csf)"),
        ("Glucose", "Dialysate", "mg/dL", "glucose (dialysate)"),
        ("Na, urine", None, "mmol/L", "sodium (urine)"),
        ("pH", "尿液", None, "ph (urine)"),
        ("尿素", None, "mmol/L", "urea"),
        ("血尿酸", None, "μmol/L", "uric acid"),
        ("Urine", None, None, "urine output"),
        ("Blood, urine", None, None, "urine blood"),
        ("Nitrite, urine", None, None, "nitrite (urine)"),
        ("Nitrite", "Urine", None, "nitrite (urine)"),
        ("Ketones", None, "mg/dL", "ketones [mg/dl]"),
        ("Blood ketones", None, "mmol/L", "ketones"),
        ("Lithium", "Lithium heparin", None, "lithium"),
        # Ward labels
        ("Heart rate (monitor)", None, None, "heart rate"),
        ("Manual BP", None, None, "systolic pressure"),
        ("Arterial line BP", None, None, "systolic pressure"),
        ("Temperature (rectal)", None, None, "temperature"),
        ("BM", None, "mmol/L", "glucose"),
        ("Mental status", None, None, "consciousness"),
        ("O2 Device", None, None, "oxygen device"),
        ("GCS - Motor Response", None, None, "gcs motor"),
        ("pO2", "Arterial", "kPa", "pao2"),
        ("pO2", "Venous", "kPa", "pao2 (venous)"),
        ("VBG pCO2", None, "mmHg", "paco2 (venous)"),
        ("SpO2", "Blood", "%", "oxygen saturation"),
        ("Blood oxygen saturation", None, "%", "oxygen saturation"),
        ("Oxygen Saturation", "Blood", "%", "sao2"),
        ("Oxygen saturation in Arterial blood by Pulse oximetry", None, "%", "oxygen saturation"),
        # Units
        ("Troponin T", None, "IU/L", "troponin t [iu/l]"),
        ("cTnT", None, "U/L", "troponin t [iu/l]"),
        ("Creatinine", None, None, "creatinine [no unit]"),
        ("Glucose", None, " ", "glucose [no unit]"),
        ("Creatinine (µmol/L)", None, None, "creatinine"),
        ("Creatinine (µmol/L)", None, "mg/dL", "creatinine μmol l [mg/dl]"),
        ("D-dimer", None, "ng/mL FEU", "d-dimer"),
        ("D-dimer", None, "ng/mL", "d-dimer [ug/l]"),
        ("Neutrophils", None, "K/uL", "neutrophils"),
        ("Neutrophils", None, "%", "neutrophil percentage"),
        ("NEUT%", None, None, "neutrophil percentage"),
        ("Neutrophils", None, None, "neutrophils [no unit]"),
        ("PCT", None, "ng/mL", "procalcitonin"),
        ("PCT", None, "%", "plateletcrit"),
        ("Vitamin  B12", None, "pg/mL", "vitamin b12"),
        ("Vitamin  B6", None, "pg/mL", "vitamin b6 [ng/l]"),
        ("VITAMIN B6", None, "ng/L", "vitamin b6 [ng/l]"),
        ("Vitamin B6", None, "pmol/L", "vitamin b6 [pmol/l]"),
        (None, None, None, "unnamed"),
    ],
)
def test_item(label, specimen, unit, item):
    assert resolve(label, specimen, unit)["item"] == item


def test_every_name_leads_to_its_item():
    names = [
        (name, None, entry.unit, key)
        for key, entry in VOCABULARY.entries.items()
        for name in [key, entry.name, *entry.names]
    ]
    table = VOCABULARY.resolve(pl.DataFrame(names, schema={**COLUMNS, "key": pl.String}, orient="row"))
    assert table["key"].to_list() == [key for *_, key in names]
    assert table["item"].str.strip_suffix(" (urine)").to_list() == table["key"].to_list()
    assert table["factor"].unique().to_list() == [1]


@pytest.mark.parametrize(
    ("label", "unit", "written", "standard"),
    [
        ("Temperature", "degF", 98.6, 37), ("Temperature (F)", None, 212, 100), ("Weight", "lbs", 220.462, 100),
        ("pO2", "kPa", 101.325, 760), ("Troponin T", "ng/mL", 0.05, 50), ("CRP", "mg/dL", 1, 10),
        ("WBC", "/mm3", 7500, 7.5), ("WBC", "G/L", 7.5, 7.5), ("WBC", "×10⁹/L", 7.5, 7.5), ("ALT", "µkat/L", 1, 60),
        ("Hb", "g/dL", 14, 140), ("LVEDD", "mm", 47.2, 4.72), ("Height", "[in_i]", 70, 177.8), ("Hct", "L/L", 0.4, 40),
        ("Glucose", "g/L", 1.8016, 10), ("Urea (BUN)", "mg/dL", 28.014, 10), ("HbA1c", "mmol/mol", 53, 7),
        ("FiO2", "%", 40, 0.4),
    ],
)  # fmt: skip
def test_conversion(label, unit, written, standard):
    row = resolve(label, unit=unit)
    assert written * row["factor"] + row["offset"] == pytest.approx(standard, rel=2e-4)


ATOMS = {
    "C": 12.011,
    "H": 1.008,
    "N": 14.007,
    "O": 15.999,
    "S": 32.06,
    "P": 30.974,
    "Ca": 40.078,
    "Mg": 24.305,
    "Fe": 55.845,
    "Cl": 35.45,
    "Co": 58.933,
    "Cu": 63.546,
    "Zn": 65.38,
    "I": 126.904,
    "Pb": 207.2,
}
FORMULAE = {
    "glucose": "C6H12O6", "lactate": "C3H6O3", "creatinine": "C4H7N3O", "urea": "CH4N2O", "BUN": "N2", "calcium": "Ca",
    "ionised calcium": "Ca", "magnesium": "Mg", "phosphate": "P", "uric acid": "C5H4N4O3", "cholesterol": "C27H46O",
    "hdl cholesterol": "C27H46O", "ldl cholesterol": "C27H46O", "triglycerides": "C57H104O6", "ethanol": "C2H6O",
    "ammonia": "NH3", "iron": "Fe", "bilirubin": "C33H36N4O6", "direct bilirubin": "C33H36N4O6",
    "bnp": "C143H244N50O42S4", "paracetamol": "C8H9NO2", "salicylate": "C7H6O3", "digoxin": "C41H64O14",
    "BHB": "C4H8O3",
    "corrected calcium": "Ca", "ionised calcium at ph 7.4": "Ca", "ionised magnesium": "Mg", "zinc": "Zn",
    "copper": "Cu", "estimated average glucose": "C6H12O6", "non-hdl cholesterol": "C27H46O",
    "vldl cholesterol": "C27H46O", "small dense ldl cholesterol": "C27H46O", "total iron-binding capacity": "Fe",
    "unsaturated iron-binding capacity": "Fe", "vitamin b12": "C63H88CoN14O14P", "folate": "C19H19N7O6",
    "25-hydroxyvitamin d": "C27H44O2", "free t4": "C15H11I4NO4", "free t3": "C15H12I3NO4", "total t4": "C15H11I4NO4",
    "total t3": "C15H12I3NO4", "cortisol": "C21H30O5", "aldosterone": "C21H28O5", "progesterone": "C21H30O2",
    "oestradiol": "C18H24O2", "testosterone": "C19H28O2", "valproate": "C8H16O2", "carbamazepine": "C15H12N2O",
    "phenytoin": "C15H12N2O2", "free phenytoin": "C15H12N2O2", "phenobarbital": "C12H12N2O3",
    "lamotrigine": "C9H7Cl2N5", "levetiracetam": "C8H14N2O2", "theophylline": "C7H8N4O2", "methanol": "CH4O",
    "ethylene glycol": "C2H6O2", "isopropanol": "C3H8O", "acetone": "C3H6O", "blood lead": "Pb",
    "indirect bilirubin": "C33H36N4O6", "delta bilirubin": "C33H36N4O6",
}  # fmt: skip
# Haemoglobin is counted by the subunit, a quarter of 64,458 g/mol.
MOLAR_MASSES = {"haemoglobin": 64458 / 4, "mchc": 64458 / 4, "nt-probnp": 8457}
MOLAR_MASSES |= {"c-peptide": 3020, "acth": 4541, "parathyroid hormone": 9425} | {
    label: sum(ATOMS[atom] * int(count or 1) for atom, count in re.findall(r"([A-Z][a-z]?)(\d*)", formula))
    for label, formula in FORMULAE.items()
}  # fmt: skip
CHARGES = dict.fromkeys(["sodium", "potassium", "chloride", "bicarbonate", "base excess", "anion gap", "lactate"], 1)
CHARGES |= dict.fromkeys(["calcium", "ionised calcium", "magnesium"], 2) | {"lithium": 1}
CHARGES |= dict.fromkeys(["standard bicarbonate", "standard base excess", "base deficit", "buffer base"], 1)
# A mole of gas fills 22.4 litres, and a unit of insulin is 6.945 nmol.
OTHER_MOLAR_FACTORS = {"oxygen content": ("mmol/L", 22.4 / 10), "insulin": ("pmol/L", 1 / 6.945)}


@pytest.mark.parametrize("label", MOLAR_MASSES)
def test_factors_follow_from_molar_masses(label):
    by_mole, by_mass = resolve(label, unit="mol/L"), resolve(label, unit="g/L")
    assert by_mole["item"] == by_mass["item"]
    assert by_mole["factor"] / by_mass["factor"] == pytest.approx(MOLAR_MASSES[label], rel=5e-4)


@pytest.mark.parametrize("label", CHARGES)
def test_equivalents_follow_from_charges(label):
    row = resolve(label, unit="mEq/L")
    assert (row["item"], row["factor"]) == (label, 1 / CHARGES[label])


def test_no_molar_factor_goes_unchecked():
    for key, entry in VOCABULARY.entries.items():
        assert key in CHARGES or "mEq/L" not in entry.convert
        by_mass_or_mole = [unit for unit in entry.convert if re.fullmatch(r".?(g|mol)/d?L", unit)]
        assert key in MOLAR_MASSES or key in OTHER_MOLAR_FACTORS or not by_mass_or_mole
    for key, (unit, factor) in OTHER_MOLAR_FACTORS.items():
        assert resolve(key, unit=unit)["factor"] == pytest.approx(factor, rel=5e-4)


@pytest.mark.parametrize(
    ("label", "number", "is_possible"),
    [("pH", 735, False), ("pH", 6.5, True), ("K", 9, True), ("K", 22.9, False), ("SysABP", 0, False),
     ("DiasABP", 0, False), ("Temp", 0, False), ("Temp", 14, True), ("SpO2", 0, False), ("HR", 0, True),
     ("RespRate", 0, True), ("Urine", 0, True), ("GCS", 2, False), ("Weight", 0, False), ("Base excess", -25, True),
     ("Na", 255, True), ("Na", 1400, False), ("PaCO2 (mmHg)", 501, True), ("Glucose (mmol/L)", 0, True),
     ("Hb (g/L)", 6, True), ("HR", 480, True), ("SBP", 370, True)],
)  # fmt: skip
def test_possible_ranges(label, number, is_possible):
    row = resolve(label)
    assert (row["lowest"] <= number <= row["highest"]) == is_possible


@pytest.mark.parametrize(("label", "written", "standard"), [("Temp", 98.6, 37), ("FiO2", 40, 0.4), ("LVEDD", 55, 5.5)])
def test_a_second_reading_for_values_without_a_unit(label, written, standard):
    row = resolve(label)
    assert written * row["factor"] > row["highest"]
    assert written * row["other_factor"] + row["other_offset"] == pytest.approx(standard)
    assert resolve(label, unit=row["standard_unit"])["other_factor"] is None


def test_blood_ranges_do_not_apply_to_urine():
    row = resolve("pH", "Urine")
    assert (row["name"], row["lowest"], row["highest"], row["is_numeric"]) == ("pH (urine)", None, None, False)


def test_a_combined_blood_pressure():
    row = resolve("血压", unit="mm Hg")
    assert (row["item"], row["second_item"]) == ("systolic pressure", "diastolic pressure")
    assert resolve("SBP")["second_item"] is None


def test_rows_and_other_columns_pass_through():
    labels = pl.DataFrame({"id": [7, 3], "label": ["K", "Boron"], "specimen": None, "unit": None})
    table = VOCABULARY.resolve(labels)
    assert table.select("id", "name", "is_known", "is_numeric").rows() == [
        (7, "Potassium", True, True),
        (3, "Boron", False, False),
    ]
    assert VOCABULARY.resolve(labels.clear()).schema == table.schema


def test_a_site_can_add_a_name(edited):
    vocabulary = Vocabulary.load(edited("items.toml", '"K+",', '"K+", "P-Kalium",'))
    assert resolve("p kalium", vocabulary=vocabulary)["item"] == "potassium"


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ('"K+",', '"K+", "Na",', "items.potassium: 'Na' is also a name of 'sodium'"),
        ("[0.5, 15]", "[15, 0.5]", "items.potassium: write a possible range"),
        ('"mg/dL" = 88.4', '"mg/dL" = -88.4', "items.creatinine.convert"),
        ('"mg/dL" = 88.4', '"mmol/L" = 100', "items.creatinine.convert: mmol/L already converts"),
        ('["°C", "°F"]', '["°C", "K"]', "items.temperature.without_unit: K does not convert"),
        ("[10, 47]", "[10, 60]", "items.temperature.without_unit: two units"),
        ('name = "Sodium"', 'name = "Sodium"\nunits = "g"', "items.sodium.units: unknown key"),
        ('"diastolic pressure"]', '"diastole"]', "pairs: 'diastole'"),
        ("names_in.urine", "names_in.pee", "items.ph: 'pee' is not one of the specimens"),
        ('["electrode"]', '["probe"]', "qualifiers: 'probe'"),
        ("[7.15, 7.55]", "[7.55, 7.15]", "items.ph: write a typical range"),
        ('"urinary",', '"serum",', "specimens.urine: 'serum'"),
    ],
)
def test_a_faulty_edit_is_named(edited, old, new, named):
    with pytest.raises(EdriskError, match=rf"items\.toml.*{re.escape(named)}"):
        Vocabulary.load(edited("items.toml", old, new))


@pytest.mark.skipif(not DATA.is_dir(), reason="the public data is not beside the repository")
@pytest.mark.parametrize(
    "file",
    ["physionet2012/lab_result.parquet", "physionet2012/emg_observation.parquet", "nhamcs/emg_observation.parquet",
     "danish_ed/lab_result.csv", "danish_ed/emg_observation.csv"],
)  # fmt: skip
def test_public_data_is_known_and_nearly_all_possible(file):
    rows = pl.scan_csv(DATA / file, infer_schema=False) if file.endswith("csv") else pl.scan_parquet(DATA / file)
    number = pl.col("value").cast(pl.Float64, strict=False)
    labels = rows.group_by(label="item", unit="unit" if "unit" in rows.collect_schema() else pl.lit(None)).agg(
        low=number.quantile(0.01), high=number.quantile(0.99), specimen=None
    )
    table = VOCABULARY.resolve(labels.collect())
    apart = table.filter(~pl.col("is_known") | pl.col("item").str.contains("[", literal=True))
    assert set(apart["label"]) <= {"ICUType", "Weight", "Height"}
    for end in ("low", "high"):
        standard = pl.col(end) * pl.col("factor") + pl.col("offset")
        assert table.filter(~standard.is_between("lowest", "highest"))["label"].to_list() == []
