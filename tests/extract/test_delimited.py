import csv
import io
import re
from random import Random

import pytest

from edrisk.core.errors import EdriskError
from edrisk.extract import delimited
from edrisk.extract.files import file_faults, open_file
from edrisk.extract.rows import UNREADABLE
from edrisk.runtime.engine import connect

VISITS = "visit_id,patient_id,arrived_at,departed_at,age,complaint"
LABS = "test_id,item,value,unit,resulted_at"
ORDERS = "order_id,visit_id,ordered_at,clinical_record"
TIME = "2021-03-14 10:00"


@pytest.fixture(params=[2_000_000, 70], ids=["whole", "in chunks"])
def read(tmp_path_factory, monkeypatch, request):
    monkeypatch.setattr(delimited, "_CHUNK", request.param)

    def run(header, *lines, end="\n"):
        folder = tmp_path_factory.mktemp("csv")
        (folder / "table.csv").write_text("\n".join([header, *lines]) + end, encoding="utf-8")
        with connect() as db, file_faults("table.csv"):
            relation = open_file(db, folder / "table.csv", folder, expected=re.split("[,\t]", header))
            return db.sql(f"FROM {relation}").fetchall()

    return run


def visit(number, complaint="sore knee"):
    return f"V{number},P{number},{TIME},NULL,61,{complaint}"


@pytest.mark.parametrize(
    "complaints",
    [
        ['"dizzy', "fall", 'cut 3"'],
        ['"dizzy', 'cut 3"'],
        ['"dizzy', "fall", "cough"],
        ['"dizzy" again', '3" cut', "cough"],
        ['"dizzy', '"faint', 'cut 3"', '"sick', 'nail 2"'],
        ['"dizzy', "fall, hip pain", 'cut 3"'],
    ],
)
def test_stray_quotes_hide_no_visit(read, complaints):
    rows = read(VISITS, *(visit(*numbered) for numbered in enumerate(complaints)))
    assert [(row[0], row[-1]) for row in rows] == [(f"V{n}", text) for n, text in enumerate(complaints)]


def test_stray_quotes_in_a_middle_column(read):
    rows = read(LABS, f'T1,"Potassium,4.1,mmol/L,{TIME}', f"T2,Sodium,140,mmol/L,{TIME}", f'T3,Height",70,in,{TIME}')
    assert [row[2] for row in rows] == ["4.1", "140", "70"]


def test_quotes_around_both_rows_and_prose_stop_with_their_lines(read):
    with pytest.raises(EdriskError, match="Lines 3 to 6 of table") as caught:
        read(VISITS, visit(1), visit(2, '"SECRET'), "and so on", visit(3), visit(4, 'cut 3"'))
    assert "SECRET" not in str(caught.value)


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_real_notes_of_several_lines_stay_whole(read, quoting):
    random = Random(0)
    pieces = ["pale, cold, clammy, drowsy", "a,b,c,d", "1,2,3,4", 'said "ouch"', '3"', "", f"seen {TIME}, well", "CPR"]
    notes = ["Note: " + "\n".join(random.choices(pieces, k=random.randrange(1, 5))) for _ in range(200)]
    rows, text = [(f"O{n}", f"V{n}", TIME, note) for n, note in enumerate(notes)], io.StringIO()
    csv.writer(text, quoting=quoting, lineterminator="\n").writerows(rows)
    assert read(ORDERS, text.getvalue(), end="") == rows


@pytest.mark.parametrize(
    ("header", "whole", "line", "row"),
    [
        (VISITS, visit(1), visit(2, "fall, hip pain"), ("V2", "P2", TIME, "NULL", "61", "fall, hip pain")),
        (VISITS, visit(1), f"V2,P2,{TIME},NULL,0,5,fever", ("V2", "P2", TIME, "NULL", UNREADABLE, UNREADABLE)),
        (VISITS, visit(1), f"V2,P2,{TIME},{TIME},6", ("V2", "P2", TIME, TIME, UNREADABLE, UNREADABLE)),
        (
            LABS,
            f"T1,Sodium,140,mmol/L,{TIME}",
            f"T2,Potassium,7,9,mmol/L,{TIME}",
            ("T2", "Potassium", *[UNREADABLE] * 3),
        ),
    ],
)
def test_a_ragged_line_keeps_what_is_certain(read, caplog, header, whole, line, row):
    assert read(header, whole, line, whole) == [tuple(whole.split(",")), row, tuple(whole.split(","))]
    assert ("on line 3" in caplog.text) == (UNREADABLE in row)


@pytest.mark.parametrize(
    ("lines", "end"),
    [
        ([visit(2) + visit(3)], "\n"),
        ([visit(2)[:25] + visit(3)], "\n"),
        (["rest,of,a note"], "\n"),
        ([f"V2,P2,{TIME},NULL,6"], ""),
        ([f"V{n},P2,{TIME},NULL,6" for n in range(20)], "\n"),
    ],
    ids=["two rows in one", "a row and a half", "no row", "a file cut short", "most rows"],
)
def test_a_line_that_may_hide_a_patient_stops_with_its_number(read, lines, end):
    with pytest.raises(EdriskError, match="Line 3 of table"):
        read(VISITS, visit(1), *lines, end=end)


K, NA = f"T1,Potassium,4.1,mmol/L,{TIME}", f"T1,Sodium,131,mmol/L,{TIME}"
RULE = "-------,----,-----,----,-----------"


@pytest.mark.parametrize(
    "lines",
    [
        [RULE, K, NA, "", "(2 rows affected)", "", "Completion time: 2021-03-14T10:00:00.1234567+01:00"],
        [RULE, K, NA, "", "(2 行受影响)"],
        [K, NA, "(2 rows)", "Time: 0.412 ms"],
        [RULE, K, "", LABS, RULE, NA, "", "2 rows selected.   ", "", "Elapsed: 00:00:00.01", "SQL> spool off"],
    ],
    ids=["sqlcmd", "sqlcmd in Chinese", "psql", "SQL*Plus"],
)
@pytest.mark.parametrize("end", ["\n", ""])
def test_a_clients_own_lines_are_no_rows(read, caplog, lines, end):
    assert read(LABS, *lines, end=end) == [tuple(K.split(",")), tuple(NA.split(","))]
    assert not caplog.text


def test_such_lines_stay_in_a_note_and_a_servers_error_stops(read):
    note = f"Seen\n-----\n(2 rows)\n{'-,' * 3}--\nwell"
    assert read(ORDERS, f'O1,V1,{TIME},"{note}"') == [("O1", "V1", TIME, note)]
    with pytest.raises(EdriskError, match="Line 4"):
        read(LABS, RULE, K, "Msg 1205, Level 13, State 51, Line 1")


def test_a_nul_is_nothing_at_a_cells_edge_and_a_space_within_it(read):
    rows = read(LABS, f"T1,Potassium\0\0,4.1,\0,{TIME}", f"T2,Sodium,1\x0031,mmol/L,{TIME}\0")
    assert rows == [("T1", "Potassium", "4.1", None, TIME), ("T2", "Sodium", "1 31", "mmol/L", TIME)]
    with pytest.raises(EdriskError, match=r"Line 3 of table.csv has a block of NUL"):
        read(LABS, K, "\0" * 4096 + NA)


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (["1e+05", "7"], ["100000", "7"]),
        (["1.2e+07", "11999999"], ["12000000", "11999999"]),
        (["1e+06", "999999"], ["1000000", "999999"]),
        (["1.23457e+11", "1.2e+11", "123456"], None),
        (["1.23457E+11", "123456789012"], None),
        (["1.23456789012346e+17", "123456789012345678", "1e+17"], None),
    ],
)
def test_rs_short_spelling_of_an_id_is_undone_only_where_it_is_exact(read, ids, expected):
    assert [row[0] for row in read("test_id,item", *(f"{id_},K" for id_ in ids))] == (expected or ids)


def test_athenas_quotes_are_part_of_its_names(read):
    names = ['"somedrug', "Potassium", 'Dressing 4"', '"Rhythm" strip', '"Other', 'Needle 1"', "Sodium"]
    rows = [(str(number), name, "1" if number == 0 else f"C {number}") for number, name in enumerate(names)]
    assert read("concept_id\tconcept_name\tconcept_code", *map("\t".join, rows)) == rows
