"""The browser notices what the other tests rely on it to notice."""

import pytest

from edrisk.reports.narrow_tables import with_cards
from edrisk.reports.run_page import write_run_page
from tests.browser import chromium, open_page, open_pages
from tests.stored_runs import bare_workspace, day, store_night

pytestmark = pytest.mark.slow


@pytest.fixture
def page(tmp_path):
    workspace = bare_workspace(tmp_path)
    return write_run_page(workspace, store_night(workspace, day(0)))


def with_body(page, body):
    page.write_text(page.read_text("utf-8").partition("<body>")[0] + f"<body>{body}", "utf-8")
    return page


def test_a_request_and_a_live_tag(page):
    with_body(page, '<img src="blocked.png">')
    page.with_name("open.html").write_text('<style>body { background: url("fetched.png") }</style><body>x')
    pages, complaints = open_pages(page.parent)
    assert pages["open.html"]["requests"] == ["fetched.png"]
    assert pages[page.name]["live"] == ["img"]
    assert any("blocked.png" in line for line in complaints)


def test_text_beyond_the_paper_or_behind_a_scroll_bar(page):
    body = """<div style="width: 700px; text-align: right">last column</div>
        <details><div style="overflow-x: auto"><p style="width: 500px; text-align: right">31st</p></div></details>"""
    found = [each for each in open_page(with_body(page, body))["cut_off"] if "too wide" not in each]
    assert found == ["phone: last column", "phone: 31st", "print: last column"]


def test_on_a_phone_a_wide_tables_cells_are_named_by_their_headings_which_stay_text(page):
    headings = "".join(f"<th>{text}</th>" for text in ("", "&#39;;&#34;&gt;\\ 钾", "Observed<br>cases", *"ABCDEFG"))
    table = f"<table><thead><tr>{headings}</tr></thead><tr><th>row</th>{'<td>0.1234</td>' * 9}</tr></table>"
    assert open_page(with_body(page, with_cards(table)))["cut_off"] == []
    chromium().show_as("phone")
    names = "[...document.querySelectorAll('td')].map(cell => getComputedStyle(cell, '::before').content)"
    assert chromium().evaluate(names)[:2] == ['"\';\\">\\\\ 钾"', '"Observed cases"']
