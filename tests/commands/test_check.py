import io
import re
from contextlib import redirect_stdout
from types import SimpleNamespace

import polars as pl
import pytest

from edrisk.clean.rules import Rules
from edrisk.commands.check.advice import _on_events_that_end
from edrisk.commands.check.command import check
from edrisk.core.errors import EdriskError

# Every id starts with ID. After the last bar of each row stands its fate: used, later, or why it is set aside.
DIRTY = {
    "emg_visit": """
        visit_id|patient_id|arrived_at|departed_at|sex|age|complaint|fate
        ID1|IDA|2021-11-01 10:00|2021-11-01 15:00|F|50|Zebedee Quux fell|used
        ID2|   |2021-11-02 10:00|2021-11-02 09:00|Q|999|hypertention|used
        ID3|IDC|2021-12-02 10:00||F|50||later
        ID4|IDD|soon||F|50||unreadable time
        ID5|IDE|2021-11-03 10:00|never|F|50||used
        ID6|IDF|||F|50||empty
           |IDG|2021-11-04 10:00||F|50||empty
           |IDH|2021-12-04 10:00||F|50||later
        ID7|IDI|2021-11-05 10:00|2021-11-05 12:00|M|7||used
    """,
    "lab_master": """
        test_id|visit_id|collected_at|fate
        IDT1|ID1|2021-11-01 10:10|used
        IDT1|ID1|2021-11-01 10:10|duplicate
        IDT2|ID1|2021-11-01 11:10|conflicting duplicate
        IDT2|ID2|2021-11-02 11:10|conflicting duplicate
        IDT3|ID1|2021-11-01 12:10|used
        IDT3|ID3|2021-12-02 12:10|later
        IDT4|ID3|2021-12-02 10:10|later
        IDT5|ID3|2021-11-02 10:10|before its visit
        IDT6|ID4|2021-11-02 10:10|visit set aside
        IDT7|ID6|2021-11-02 10:10|visit set aside
        IDT8|ID9|2021-11-02 10:10|orphan
        IDT9|ID1|?|used
        IDTA|ID2||used
            |ID1|2021-11-01 10:10|empty
    """,
    "lab_result": """
        test_id|item|value|unit|resulted_at|fate
        IDT1|Potassium|4.1|mmol/L|2021-11-01 11:00|used
        IDT1|K+|4.10|mmol/L|2021-11-01 11:00|duplicate
        IDT1|Potassium|4.6|mmol/L|2021-11-01 11:30|used
        IDT1|Sodium|139|mmol/L|2021-11-01 11:00|conflicting duplicate
        IDT1|Sodium|141|mmol/L|2021-11-01 11:00|used
        IDT1|pH|735||2021-11-01 11:00|impossible value
        IDT1|Lactate|pending||2021-11-01 11:00|no result
        IDT1|Lactate|=Zebedee()||2021-11-01 11:00|unreadable value
        IDT1||4||2021-11-01 11:00|empty
        IDT1|Urea|4|mmol/L||empty
        IDT1|Urea|4|mmol/L|Tuesday|unreadable time
        IDT1|Urea|4|mmol/L|2021-12-01 00:01|later
        IDT1|Creatinine|1.1||2021-12-01 00:00|used
        IDT2|Urea|4|mmol/L|2021-11-02 12:00|test set aside
        IDT3|Urea|4|mmol/L|2021-11-01 13:00|used
        IDT4|Urea|4|mmol/L|2021-11-01 13:00|later
        IDT5|Urea|4|mmol/L|2021-11-02 12:00|test set aside
        IDT6|Urea|4|mmol/L|2021-11-02 12:00|test set aside
        IDT8|Urea|4|mmol/L|2021-11-02 12:00|test set aside
        IDT9|Urea|4|mmol/L|2021-11-02 12:00|used
        IDTA|Urea|4|mmol/L|2021-11-02 12:00|used
        IDTB|Urea|4|mmol/L|2021-11-02 12:00|orphan
            |Urea|4|mmol/L|2021-11-02 12:00|orphan
    """,
    "emg_order": """
        order_id|visit_id|ordered_at|clinical_record|order_type|is_event|fate
        IDO1|ID1|2021-11-01 14:00|CPR started on Zebedee Quux|||used
        IDO2|ID2|2021-11-02 14:00|Zebedee's father died of MI|||used
        IDO3|ID2|2021-11-02 14:00|zebedeeol 5 mg|medication|0.0|used
        IDO4|ID1|2021-12-03 14:00|died|||later
        IDO5|ID9|2021-11-01 14:00|died|||orphan
        IDO6|ID6|2021-11-03 14:00|died|||visit set aside
        IDO7|ID1||died|||empty
        IDO8|ID1|late|died|||unreadable time
    """,
    "emg_observation": """
        visit_id|observed_at|item|value|unit|fate
        ID1|2021-11-01 10:05|BP|120/80|mmHg|used
        ID1|2021-11-01 10:05|BP|120/80|mmHg|duplicate
        ID1|2021-11-01 11:05|BP|80/0|mmHg|used
        ID1|2021-11-01 12:05|BP|0/0|mmHg|impossible value
        ID1|2021-11-01 10:05|Zebedee's mood|3||used
        ID1|2021-11-01 11:05|Zebedee's mood|asleep||no result
        ID1|2021-11-01 14:05|CPR|yes||states the outcome
        ID1||Pulse|80||empty
        ID1|2021-12-01 10:05|Pulse|80||later
        ID9|2021-11-01 10:05|Pulse|80||orphan
           |2021-11-01 10:05|Pulse|80||orphan
        ID4|2021-11-01 10:05|Pulse|80||visit set aside
    """,
}


def checked(workspace, as_of):
    with redirect_stdout(io.StringIO()) as printed:
        check(workspace.root, as_of.isoformat())
    return SimpleNamespace(
        text=re.sub(" +", " ", printed.getvalue().replace(str(workspace.root), "DIR")),
        read=lambda name: pl.read_csv(workspace.check / "main" / f"{name}.csv", infer_schema=False),
        workspace=workspace,
    )


@pytest.fixture(scope="module")
def dirty(site_of, as_of):
    filters = 'leave_out.children.where = "age < 18"\nleave_out.typo.where = "sex = \'female\'"'
    return checked(site_of(filters, **DIRTY), as_of)


@pytest.mark.parametrize("table", DIRTY)
def test_no_row_vanishes_unexplained(dirty, table):
    fates = [line.rpartition("|")[2] for line in DIRTY[table].strip().splitlines()[1:]]
    reasons = [fate for fate in fates if fate not in ("used", "later")]
    assert sorted(dirty.read("rejects").filter(source_table=table, is_row_kept="false")["reason"]) == sorted(reasons)
    counts = f"{len(fates)} {fates.count('used')} {len(reasons)} {fates.count('later')}"
    assert re.search(rf"^{table} 2021-11-01 2021-12-0\d {counts}$", dirty.text, re.MULTILINE)
    assert "do not add up" not in dirty.text


def test_faulty_fields_are_shown_apart(dirty):
    section = dirty.text.partition("Faulty fields of rows that stay")[2].partition("\n\n")[0]
    assert [line.strip() for line in section.splitlines()[3:]] == [
        "emg_observation half of value impossible value 1",
        "emg_visit age impossible age 1",
        "emg_visit departed_at before arrival 1",
        "emg_visit departed_at unreadable time 1",
        "emg_visit patient_id empty 1",
        "emg_visit sex unreadable sex 1",
        "lab_master collected_at unreadable time 1",
    ]


@pytest.mark.parametrize(
    "line",
    [
        "emg_order emg_visit 85.7% 42.9% 0.0%",
        "Left out: 1 as children, 0 as typo",
        "Never closed, and not present after 72h: 2",
        "potassium mmol/L 1 3 K+ | Potassium mmol/L",
        "2021-11 4 1 0",
        "cpr 1 1",
        "died father 1 1",
        "2h 2 1 0 0 0",
        "The departure landmark does not count",
        "nephropathy 0 0.0%",
        "1 listed item(s) come with no unit",
        "There are too few events to train",
        "DIR/check/main/rejects.csv",
    ],
)
def test_what_is_shown(dirty, line):
    assert line in dirty.text


def test_ids_and_rare_text_go_to_files_only(dirty):
    assert not re.search("ID|(?i:zebedee|hypertention)", dirty.text)
    assert dirty.read("events").select("visit_id", "is_event").rows() == [("ID1", "true"), ("ID2", "false")]
    assert "zebedeeol" in dirty.read("terms")["term"]
    assert not any(path.stat().st_mode & 0o007 for path in dirty.workspace.check.rglob("*"))
    assert not any(dirty.workspace.staging.iterdir())


def test_suggested_synonyms_can_be_pasted_into_the_rules(dirty, tmp_path):
    dirty.workspace.copy_rules(tmp_path)
    misspelt = pl.Series(["hypertention"])
    assert Rules.load(tmp_path).terms.split(misspelt)["term"].to_list() == ["hypertention"]
    header, *rows = (dirty.workspace.check / "main" / "synonyms.csv").read_text("utf-8-sig").splitlines(keepends=True)
    rules = (tmp_path / "synonyms.csv").read_text("utf-8-sig")
    assert rules.startswith(header)
    (tmp_path / "synonyms.csv").write_text(rules + "".join(rows), "utf-8")
    assert Rules.load(tmp_path).terms.split(misspelt)["term"].to_list() == ["hypertension"]


def test_text_that_ten_visits_share_is_shown_and_long_lists_are_cut(site_of, as_of):
    days = [f"{2019 + n // 12}-{n % 12 + 1:02}-01" for n in range(19)]
    visits = [
        f"{n}|{n}|{day} 10:00|{day} 15:00|F|50|{'hypertention' if n < 10 else 'pneumonai'}"
        for n, day in enumerate(days)
    ]
    site = checked(
        site_of(
            emg_visit="\n".join(["visit_id|patient_id|arrived_at|departed_at|sex|age|complaint", *visits]),
            emg_order="\n".join(f"{n}|{n}|{day} 20:00|died" for n, day in enumerate(days[:5])),
            lab_master="\n".join(f"{n}|{n}|{day} 09:00" for n, day in enumerate(days)),
            lab_result="\n".join(f"{n}|=Zinc|{n}||{day} 09:00" for n, day in enumerate(days)),
            emg_observation="\n".join(f"00{n}|{day} 11:00|Pulse|80|" for n, day in enumerate(days)),
        ),
        as_of,
    )
    assert re.search(r"hypertention hypertension 0\.9\d+ 10", site.text)
    assert "pneumonai" not in site.text
    assert "and 4 more in months.csv" in site.text
    assert (len(site.read("months")), site.read("items")["labels"].item()) == (19, "'=Zinc")
    assert "The departure landmark counts" in site.text
    assert "100% of emg_observation's rows belong to no row of emg_visit" in site.text
    assert "100% of lab_master's rows are stamped before their row of emg_visit" in site.text
    assert "Most lab results have one time for both collection and report" in site.text
    assert "The newest visit arrived on 2020-07-01, long before the as-of" in site.text


def test_one_sites_fault_does_not_hide_the_others(site_of, as_of, capsys):
    twice = site_of(emg_visit="\n".join(f"ID{n}|P{n}|2021-11-0{day} 10:00||F|50" for n in range(10) for day in (1, 2)))
    workspace = site_of()
    workspace.config.write_text(
        f"sources.gone.location = 'nowhere'\nsources.twice.location = '{twice.root}/warehouse'\n"
        "sources.empty.location = 'warehouse'"
    )
    (workspace.check / "gone").mkdir(parents=True)
    with pytest.raises(
        EdriskError, match=r"gone: .*nowhere does not exist.*\ntwice: emg_visit has duplicate visit ids"
    ):
        check(workspace.root, as_of.isoformat())
    text = re.sub(" +", " ", capsys.readouterr().out)
    assert "emg_visit 2021-11-01 2021-11-02 20" in text
    assert "emg_visit has no rows" in text.partition("Site empty")[2]
    assert [path.name for path in workspace.check.iterdir()] == ["empty"]


def test_a_source_in_another_language_is_not_passed_in_silence(site_of, as_of):
    site = site_of(
        emg_visit="1|A|2021-11-30 10:00|2021-11-30 12:00|m|50\n2|B|2021-11-30 10:00||w|50\n"
        "3|C|2021-11-30 10:00|offen|m|50",
        lab_master="1|1|2021-11-30 10:10",
        lab_result="1|Kalium|4,1|mmol/l|2021-11-30 11:00",
        emg_order="order_id|visit_id|ordered_at|clinical_record|order_type\n1|1|2021-11-30 11:00|Aspirin|Arznei",
    )
    notes = checked(site, as_of).text.partition("To look into")[2]
    assert "1 visit(s) count as present, with a warning, because departed_at cannot be read" in notes
    assert "emg_visit.sex cannot be read in 33% of visits" in notes
    assert "Most results are unlisted" in notes
    assert "No drug was found" in notes


def test_notes_on_language_stay_away_from_a_source_that_is_understood(dirty):
    assert not re.search("Most results are unlisted|No drug was found|age cannot be read", dirty.text)


def test_stand_ins_for_null_leave_patients_present_and_apart(site_of, as_of):
    stand_ins = ["0000-00-00 00:00:00", "00.00.0000", "-", "None", "#N/A"]
    visits = [f"{n}|N/A|2021-11-30 10:00|{departure}|F|50" for n, departure in enumerate(stand_ins)]
    assert "Visits: 5 of 5 patients; 5 present" in checked(site_of(emg_visit="\n".join(visits)), as_of).text


def test_an_id_that_strangers_share_is_noted(site_of, as_of):
    people = [("T", age) for age in (20, 35, 50, 65, 80, 90)] + [("A", age) for age in (70, 70, 7, 70, 71)]
    visits = [f"{n}|{patient}|2021-11-{n + 1:02} 10:00||F|{age}" for n, (patient, age) in enumerate(people)]
    assert "- 6 visits share a patient_id" in checked(site_of(emg_visit="\n".join(visits)), as_of).text


@pytest.mark.parametrize(("events", "is_named"), [([6, 6, 0], True), ([6, 0, 6], False), ([2, 2, 0], False)])
def test_events_that_stop_coming_are_named(events, is_named):
    months = pl.DataFrame({"month": ["2026-01", "2026-02", "2026-03"], "n_visits": 100, "n_with_event": events})
    assert ["since 2026-03" in words for words in _on_events_that_end(months)] == [True] * is_named


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("rules/red_flags.toml", "[items.potassium]\nhihg = 6"),
        ("expectations/extraction.json", '{"expectations": [{"meta": {"check": "nope"}}]}'),
    ],
)
def test_a_faulty_edit_is_found_and_named_where_it_can_be_mended(site_of, as_of, name, text):
    workspace = site_of()
    (workspace.root / name).parent.mkdir(exist_ok=True)
    (workspace.root / name).write_text(text)
    with pytest.raises(EdriskError, match=re.escape(str(workspace.root / name))):
        check(workspace.root, as_of.isoformat())
