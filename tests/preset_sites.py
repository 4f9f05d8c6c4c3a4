"""A few invented patients in the tables of MIMIC-IV-ED and of OMOP, laid out as their publishers lay them out."""

import gzip
import zipfile
from inspect import cleandoc

import pytest

from tests.demo_site import SHARED_DATA

# Patient 1 comes twice and dies on the ward after the second stay. Patient 3 dies in the department.
# The deaths of 4 and 6 have no time, that of 5 is dated before the arrival, and 7 dies at home.
MIMIC = {
    "ed/edstays": """
        subject_id,hadm_id,stay_id,intime,outtime,gender,disposition
        1,,11,2150-03-01 08:00:00,2150-03-01 14:00:00,F,HOME
        1,901,12,2153-06-01 09:00:00,2153-06-01 15:00:00,F,ADMITTED
        2,902,21,2160-01-10 22:00:00,2160-01-11 04:00:00,M,ADMITTED
        3,,31,2171-09-05 10:00:00,2171-09-05 12:30:00,M,EXPIRED
        4,904,41,2165-02-01 10:00:00,2165-02-01 18:00:00,F,ADMITTED
        5,905,51,2165-02-01 10:00:00,2165-02-01 18:00:00,F,ADMITTED
        6,906,61,2165-02-01 10:00:00,2165-02-01 18:00:00,F,ADMITTED
        7,,71,2165-02-01 10:00:00,2165-02-01 18:00:00,F,HOME
        """,
    "ed/triage": """
        stay_id,temperature,heartrate,resprate,o2sat,sbp,dbp,pain,acuity,chiefcomplaint
        11,98.6,88.0,18.0,97.0,132.0,74.0,3,3.0,Dyspnea
        12,36.5,104.0,,,,,unable,2.0,"Headache, Vomiting"
        31,,,,,,,,1.0,Chest pain
        """,
    "ed/vitalsign": """
        stay_id,charttime,temperature,heartrate,resprate,o2sat,sbp,dbp,pain
        11,2150-03-01 11:00:00,,121.0,,,,,
        21,2160-01-10 22:20:00,37.5,76.0,16.0,95.0,118.0,70.0,asleep
        """,
    "ed/diagnosis": """
        stay_id,seq_num,icd_code,icd_version
        11,10,V5861,9
        11,2,E8889,9
        11,1,4280,9
        12,1,431,9
        21,1,I214,10
        21,2,E119,10
        """,
    "ed/pyxis": """
        stay_id,charttime,med_rn,name,gsn_rn
        11,2150-03-01 09:00:00,1,Furosemide,1
        11,2150-03-01 09:00:00,1,Furosemide,2
        21,2160-01-10 22:30:00,1,Aspirin,1
        """,
    "hosp/patients": """
        subject_id,anchor_age,anchor_year,dod
        1,70,2150,2153-06-02
        2,55,2158,
        3,81,2171,2171-09-05
        4,60,2165,2165-02-02
        5,60,2165,
        6,60,2165,
        7,60,2165,2165-02-03
        """,
    "hosp/admissions": """
        subject_id,hadm_id,admittime,dischtime,deathtime,hospital_expire_flag
        1,901,2153-06-01 14:00:00,2153-06-02 00:00:00,2153-06-02 20:00:00,1
        2,902,2160-01-11 03:00:00,2160-01-14 12:00:00,,0
        4,904,2165-02-01 15:00:00,2165-02-02 04:00:00,,1
        5,905,2165-02-01 15:00:00,2165-02-01 03:00:00,2165-02-01 03:00:00,1
        6,906,2165-02-01 15:00:00,2165-02-02 00:00:00,,1
        """,
    "hosp/d_labitems": """
        itemid,label,fluid
        1,Potassium,Blood
        2,Creatinine,Blood
        3,Specimen Type,Blood
        4,pO2,Blood
        5,Creatinine,Urine
        6,Troponin T,Blood
        7,Glucose,Blood
        8,Lactate,Blood
        9,Estimated GFR (MDRD equation),Blood
        """,
    # In stay 11, a venous gas follows an arterial one. Specimen 107 is taken on the ward.
    "hosp/labevents": """
        labevent_id,subject_id,specimen_id,itemid,charttime,storetime,value,valuenum,valueuom,comments
        9,1,101,1,2150-03-01 08:30:00,2150-03-01 09:15:00,4.1,4.1,mEq/L,
        10,1,101,2,2150-03-01 08:30:00,2150-03-01 09:40:00,___,2.5,mg/dL,
        11,1,102,3,2150-03-01 09:00:00,2150-03-01 09:05:00,ART.,,,
        12,1,102,4,2150-03-01 09:00:00,2150-03-01 09:05:00,92,92,mm Hg,
        13,1,103,4,2150-03-01 10:00:00,2150-03-01 10:05:00,31,31,mm Hg,
        14,1,103,3,2150-03-01 10:00:00,2150-03-01 10:05:00,VEN.,,,
        15,1,104,5,2150-03-01 11:00:00,2150-03-01 12:00:00,80,80,mg/dL,
        16,2,105,3,2160-01-10 23:00:00,2160-01-10 23:10:00,MIX.,,,
        17,2,105,4,2160-01-10 23:00:00,2160-01-10 23:10:00,38,38,mm Hg,
        18,2,106,1,2160-01-11 03:30:00,2160-01-11 04:30:00,6.8,6.8,mEq/L,
        19,2,107,1,2160-01-11 09:00:00,2160-01-11 10:00:00,5.2,5.2,mEq/L,
        20,2,106,6,2160-01-11 03:30:00,2160-01-11 03:50:00,,,ng/mL,<0.01.  Values over 0.10 suggest an infarction.
        21,2,106,7,2160-01-11 03:30:00,2160-01-11 03:50:00,___,,mg/dL,GREATER THAN 500*.
        22,2,106,9,2160-01-11 03:30:00,2160-01-11 03:50:00,,,,Worked out from a creatinine of 0.6.  See below.
        23,2,106,2,2160-01-11 03:30:00,2160-01-11 03:50:00,1.0,1.0,mg/dL,Checked.
        24,2,105,8,2160-01-10 23:00:00,2160-01-10 23:10:00,6.1,6.1,mmol/L,
        25,2,108,3,2160-01-11 01:00:00,2160-01-11 01:10:00,___,,,CENTRAL VENOUS.
        26,2,108,4,2160-01-11 01:00:00,2160-01-11 01:10:00,38,38,mm Hg,
        """,
}

# The ids from 101 are invented, as the preset reads only those concepts' names.
# Visit 20 has dates for times, visit 30 is an outpatient's, and person 2 dies after visit 21.
# Visits 91 and 92 go on, and the end of 93 is not known.
OMOP = {
    "concept": """
        concept_id,concept_name,concept_code
        0,No matching concept,No matching concept
        3027018,Heart rate,hr
        40762499,Oxygen saturation in Arterial blood by Pulse oximetry,spo2
        101,Potassium [Moles/volume] in Serum or Plasma,k
        102,Troponin T.cardiac [Mass/volume] in Serum or Plasma,tnt
        103,Nitrite [Presence] in Urine by Test strip,nitrite
        104,Positive,positive
        105,millimole per liter,mmol/L
        106,"Pneumonia, bacterial",pneumonia
        107,aspirin 300 MG Oral Tablet,aspirin
        111,Insertion of endotracheal tube,snomed-intubation
        112,Cardiopulmonary resuscitation,snomed-cpr
        113,"Insertion of Endotracheal Airway into Trachea, Via Natural or Artificial Opening",0BH17EZ
        114,"Performance of Cardiac Output, Single, Manual",5A12012
        115,"Monitoring of Cardiac Output, External Approach",monitoring
        116,Plain chest X-ray,x-ray
        3016502,Oxygen saturation in Arterial blood,2708-6
        117,Glasgow coma score total,9269-2
        """,
    "person": """
        person_id,gender_concept_id,year_of_birth,month_of_birth,day_of_birth
        1,8532,1950,6,15
        2,8507,1940,,
        3,0,1980,1,2
        4,8507,1961,2,3
        5,8532,1962,3,4
        6,8507,1963,4,5
        7,8532,1964,5,6
        8,8507,1965,6,7
        9,8507,1966,7,8
        10,8532,1967,8,9
        11,8532,1968,9,10
        """,
    "visit_occurrence": """
        visit_occurrence_id,person_id,visit_concept_id,visit_start_date,visit_start_datetime,visit_end_date,visit_end_datetime,visit_type_concept_id,discharged_to_concept_id
        10,1,9203,2020-03-01,2020-03-01 08:00:00,2020-03-01,2020-03-01 14:00:00,32817,0
        20,2,9203,2020-04-01,2020-04-01 00:00:00,2020-04-01,2020-04-01 00:00:00,32817,0
        21,2,262,2020-05-01,2020-05-01 10:00:00,2020-05-02,,32817,0
        30,3,9202,2020-06-01,2020-06-01 10:00:00,2020-06-01,2020-06-01 11:00:00,32817,0
        40,4,9203,2020-07-01,2020-07-01 10:00:00,2020-07-01,2020-07-01 16:00:00,32817,0
        50,5,9203,2020-07-02,2020-07-02 10:00:00,2020-07-02,2020-07-02 16:00:00,32817,0
        60,6,9203,2020-07-03,2020-07-03 10:00:00,2020-07-03,2020-07-03 16:00:00,32817,0
        70,7,262,2020-07-04,2020-07-04 10:00:00,2020-07-04,2020-07-04 16:00:00,32817,0
        80,8,9203,2020-07-05,2020-07-05 10:00:00,2020-07-05,2020-07-05 16:00:00,32817,0
        91,11,9203,2020-12-31,2020-12-31 20:00:00,2020-12-31,2020-12-31 23:00:00,32220,0
        92,9,9203,2020-12-31,2020-12-31 20:00:00,2020-12-31,2020-12-31 23:00:00,32817,32220
        93,10,9203,2020-12-31,2020-12-31 20:00:00,2020-12-31,2020-12-31 20:00:00,32817,
        """,
    "condition_occurrence": """
        condition_occurrence_id,visit_occurrence_id,condition_concept_id,condition_source_value
        10,10,0,Sepsis
        9,10,106,J15.9
        11,91,106,J15.9
        """,
    "measurement": """
        measurement_id,visit_occurrence_id,measurement_concept_id,measurement_date,measurement_datetime,operator_concept_id,value_as_number,value_as_concept_id,unit_concept_id,measurement_source_value,unit_source_value,value_source_value
        1,10,101,2020-03-01,2020-03-01 08:30:00,,5.9,,105,K,,
        2,10,102,2020-03-01,2020-03-01 08:30:00,4171756,0.01,,0,TNT,ng/mL,
        3,10,103,2020-03-01,2020-03-01 09:00:00,,,104,,NIT,,POS
        4,10,0,2020-03-01,2020-03-01 09:00:00,,4.2,0,105,Lactate,,
        5,10,3027018,2020-03-01,2020-03-01 08:10:00,,118,,0,HR,/min,
        6,10,40762499,2020-03-01,2020-03-01 08:10:00,,91,,0,SAT,%,
        7,20,101,2020-04-01,2020-04-01 00:00:00,,4.4,,105,K,,
        8,20,3027018,2020-04-01,,,72,,0,HR,/min,
        9,30,101,2020-06-01,2020-06-01 10:10:00,,3.9,,105,K,,
        10,91,3016502,2020-12-31,2020-12-31 22:50:00,,82,,0,SpO2,%,
        11,91,117,2020-12-31,2020-12-31 22:50:00,,6,,0,GCS,,
        12,92,3016502,2020-12-31,2020-12-31 21:00:00,,94,,0,ABG sO2,%,
        13,92,3027018,2020-12-31,2020-12-31 21:00:00,4172704,200,,0,HR,/min,
        """,
    "drug_exposure": """
        drug_exposure_id,visit_occurrence_id,drug_concept_id,drug_exposure_start_date,drug_exposure_start_datetime,drug_source_value
        1,10,107,2020-03-01,2020-03-01 08:45:00,ASA
        2,20,0,2020-04-01,2020-04-01 00:00:00,Furosemide
        """,
    "procedure_occurrence": """
        procedure_occurrence_id,visit_occurrence_id,procedure_concept_id,procedure_date,procedure_datetime,procedure_source_value
        1,10,115,2020-03-01,2020-03-01 09:00:00,P1
        2,20,116,2020-04-01,,P2
        3,40,111,2020-07-01,2020-07-01 12:00:00,P3
        4,50,112,2020-07-02,2020-07-02 12:00:00,P4
        5,60,113,2020-07-03,2020-07-03 12:00:00,P5
        6,70,114,2020-07-04,2020-07-04 12:00:00,P6
        7,80,0,2020-07-05,2020-07-05 12:00:00,5A12012
        """,
    "death": """
        person_id,death_date,death_datetime
        2,2020-05-02,
        3,2020-06-02,2020-06-02 05:00:00
        """,
}


def _csv(text):
    return f"{cleandoc(text).strip()}\n".encode()


def _write_mimic(folder):
    for name, text in MIMIC.items():
        path = folder / f"{name}.csv.gz"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(gzip.compress(_csv(text)))


def _write_omop(folder):
    with zipfile.ZipFile(folder / "cdm.zip", "w") as archive:
        for name, text in OMOP.items():
            archive.writestr(f"{name.upper()}.csv", _csv(text))


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    """Gives a preset's files: the invented ones, or the public sample, without which the test is skipped."""

    def find(preset, origin="invented"):
        write, public = {"mimic-iv-ed": (_write_mimic, "mimic_iv_demo"), "omop": (_write_omop, "omop_synthea")}[preset]
        if origin == "public":
            return SHARED_DATA / public if (SHARED_DATA / public).is_dir() else pytest.skip(f"{public} is absent")
        write(folder := tmp_path_factory.mktemp(preset))
        return folder

    return find
