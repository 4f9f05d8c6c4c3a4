import zipfile

import pytest
import xlsxwriter

from edrisk.extract.files import open_file, read_text_table
from edrisk.runtime.engine import connect

_ = None


@pytest.fixture(params=[(0, 0), (3, 2)], ids=["at A1", "at C4"])
def read(tmp_path, request):
    """Writes rows and merges, given as (top, left, bottom, right), and returns the names and the rows that are read."""
    down, across = request.param

    def run(rows, merges, **options):
        with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
            book.add_worksheet("Notes").merge_range(0, 0, 20, 1, "Not this sheet")
            sheet = book.add_worksheet("Data")
            for top, left, bottom, right in merges:
                sheet.merge_range(top + down, left + across, bottom + down, right + across, None)
            for number, row in enumerate(rows):
                sheet.write_row(number + down, across, row)
        with connect() as db:
            table = db.sql(f"FROM {open_file(db, tmp_path / 'book.xlsx', tmp_path, sheet='Data', **options)}")
            return table.columns, table.fetchall()

    return run


def test_a_merged_cell_belongs_to_its_rows_and_an_empty_cell_stays_empty(read):
    rows = [["id", "K", "Na"], ["007", 4.1, 140], [_, 7.9, _], [_, _, 131], [_, 5, 135], [8, 3, _], [_, 4, _]]
    assert read(rows, [(1, 0, 3, 0), (5, 0, 9, 0), (5, 2, 6, 2)])[1] == [
        ("007", "4.1", "140"),
        ("007", "7.9", _),
        ("007", _, "131"),
        (_, "5", "135"),
        ("8", "3", _),
        ("8", "4", _),
    ]


def test_cells_merged_for_their_looks_make_no_second_row_or_column(read):
    rows = [["Export of March"], ["id", "K", _, "Na"], [1, 4.1, _, 140], [], [2, 5, _, _]]
    merges = [(0, 0, 0, 3), (1, 1, 1, 2), (2, 0, 3, 0), (2, 1, 3, 2), (2, 3, 3, 3), (4, 1, 4, 3)]
    assert read(rows, merges, expected=["id"]) == (
        ["id", "K", "column_3", "Na"],
        [("1", "4.1", _, "140"), ("2", "5", _, _)],
    )


@pytest.mark.parametrize("expected", [(), ("id", "time")])
def test_a_header_of_two_rows_names_each_column_by_both(read, expected):
    rows = [["Export"], ["id", "time", "Urine", _, "K"], [_, _, "pH", "Glucose", "mmol/L"], [1, "t", 6, "neg", 4.1]]
    assert read(rows, [(0, 0, 0, 4), (1, 0, 2, 0), (1, 1, 2, 1), (1, 2, 1, 3)], expected=expected) == (
        ["id", "time", "Urine pH", "Urine Glucose", "K (mmol/L)"],
        [("1", "t", "6", "neg", "4.1")],
    )


def test_subheadings_are_no_patient(read):
    rows = [["id", "time", "Pressure", _], [_, _, "systolic", "diastolic"], [1, "t", 120, 80]]
    assert read(rows, [(0, 2, 0, 3)]) == (
        ["id", "time", "Pressure systolic", "Pressure diastolic"],
        [("1", "t", "120", "80")],
    )


@pytest.mark.parametrize(
    ("last", "expected", "names"),
    [
        ("Ketones", (), ["id", "K", "pH", "Ketones"]),
        ("K", (), ["Visit id", "Visit K", "Urine pH", "Urine K"]),
        ("Ketones", ("id", "k"), ["id", "K", "Urine pH", "Urine Ketones"]),
    ],
)
def test_headings_above_a_whole_header_leave_the_names_that_are_asked_for(read, last, expected, names):
    rows = [["Visit", _, "Urine", _], ["id", "K", "pH", last], [1, 4.1, 6, 30]]
    assert read(rows, [(0, 0, 0, 1), (0, 2, 0, 3)], expected=expected) == (names, [("1", "4.1", "6", "30")])


def test_a_sheet_without_a_header(read):
    assert read([[1, 4.1], [_, 5]], [(0, 0, 1, 0)], has_header=False)[1] == [("1", "4.1"), ("1", "5")]


def test_merged_cells_of_an_open_document(tmp_path):
    def cell(text, more=""):
        return f'<table:table-cell office:value-type="string" {more}><text:p>{text}</text:p></table:table-cell>'

    gap = '<table:table-cell table:number-columns-repeated="2"/>'
    rows = [
        cell("id") + cell("K"),
        cell("A", 'table:number-rows-spanned="2"') + cell("4.1"),
        "<table:covered-table-cell/>" + cell("7.9"),
        "<table:table-cell/>" + cell("5"),
    ]
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text"))
    with zipfile.ZipFile(tmp_path / "book.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml",
            f'<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name="Data">'
            f'<table:table-row table:number-rows-repeated="2">{gap}</table:table-row>'
            + "".join(f"<table:table-row>{gap}{row}</table:table-row>" for row in rows)
            + "</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    assert read_text_table(tmp_path / "book.ods").rows() == [("A", "4.1"), ("A", "7.9"), (_, "5")]
