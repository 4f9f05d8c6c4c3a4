import gzip
from datetime import datetime

import pytest
import xlsxwriter

from edrisk.core.errors import EdriskError
from edrisk.extract.files import read_text_table

CLEAN = 'id,note,value\n007,"a, b",5\n008,Ménière,6\n'
ROWS = [("007", "a, b", "5"), ("008", "Ménière", "6")]


@pytest.fixture
def read(tmp_path):
    def run(content, name="cohort.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_text_table(tmp_path / name, **options)

    return run


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r\n", 1),
        "Export of March\n\n" + CLEAN,
        '"Export\nof March",,\n,,\n' + CLEAN,
        CLEAN.replace("\n008", "\n\n  \n,,\n008"),
        "sep=;\nid;note;value\n007;a, b;5\n008;Ménière;6",
        "id\tnote\tvalue\n007\ta, b\t5\n008\tMénière\t6\n",
        " id  |  note   | value \n-----+---------+-------\n 007 | a, b    |     5\n 008 | Ménière |     6\n(2 rows)\n",
        "SQL> select id, note, value from notes;\n\n" + CLEAN + "\n2 rows selected.\n",
    ],
)
def test_untidy_text_reads_as_the_clean_file(read, text):
    table = read(text)
    assert (table.columns, table.rows()) == (["id", "note", "value"], ROWS)


@pytest.mark.parametrize("title", ["", "Export, of March\n\n"])
def test_decimal_commas_are_not_delimiters(read, title):
    assert read(title + "a;b\n1,5;2,5\n3,5;4,5\n").rows() == [("1,5", "2,5"), ("3,5", "4,5")]


def test_a_file_without_a_header(read):
    assert read("1,2\n3,4\n", has_header=False).to_dict(as_series=False) == {
        "column_1": ["1", "3"],
        "column_2": ["2", "4"],
    }


@pytest.mark.parametrize("encoding", ["gb18030", "cp1252", "utf-16", "utf-16-be"])
def test_other_encodings_need_the_setting(read, encoding):
    packed = gzip.compress(CLEAN.encode(encoding))
    assert read(packed, "cohort.csv.gz", encoding=encoding).rows() == ROWS
    with pytest.raises(EdriskError, match="Set encoding"):
        read(packed, "cohort.csv.gz")


def test_excel_keeps_every_digit_and_leading_zero(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("Notes")
        sheet = book.add_worksheet("Data")
        sheet.write_row(0, 0, ["Export of March"])
        sheet.write_row(2, 0, ["id", "value", "tiny", "when"])
        sheet.write_row(3, 0, ["007", 0.123456789012345, 1e-12])
        sheet.write(3, 3, datetime(2021, 3, 14, 10, 15, 7), book.add_format({"num_format": "d/m/yy h:mm"}))
    rows = read_text_table(tmp_path / "book.xlsx", sheet="Data").rows()
    assert rows == [("007", "0.123456789012345", "0.000000000001", "2021-03-14 10:15:07")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", CLEAN + "SECRET,x\n", "Line 4"),
        ("a.csv", CLEAN + "SECRET,x,1,2\n", "Line 4"),
        ("a.csv", CLEAN + 'SECRET,x,"1', "stray quote"),
        ("a.csv", "", "empty"),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-10], "cut short"),
        ("a.parquet", "SECRET", "damaged"),
        ("a.xlsx", "SECRET", "damaged"),
    ],
)
def test_a_broken_file_is_refused_without_quoting_it(read, name, content, message):
    with pytest.raises(EdriskError, match=message) as caught:
        read(content, name)
    assert "SECRET" not in str(caught.value)
