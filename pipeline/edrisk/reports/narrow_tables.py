"""Prepares a page's wide tables for a phone, where the style sheet shows each row as a card with named cells."""

import re

from markupsafe import Markup

# More columns of figures than this do not fit across a phone. A narrower table can ask for class="cards", or
# for "wordy", which gives each cell a line of its own.
_MOST_COLUMNS = 4
_TABLE = re.compile(r"<table([^>]*)>(?=\s*(?:<caption>[^\n]*?</caption>\s*)?<thead>(.*?)</thead>)", re.DOTALL)
_HEADING = re.compile(r"<th\b[^>]*>(.*?)</th>", re.DOTALL)


def with_cards(page: str) -> str:
    """The rendered page, with each wide table's headings as CSS variables. A table has one row of headings."""
    return _TABLE.sub(_opening_tag, page)


def _opening_tag(table: re.Match[str]) -> str:
    attributes, headings = table[1], _HEADING.findall(table[2])
    if len(headings) <= _MOST_COLUMNS and not re.search("cards|wordy", attributes):
        return table[0]
    names = "".join(f"--heading{n}:'{_css_text(heading)}';" for n, heading in enumerate(headings[1:], start=2))
    return f'<table{attributes} data-cards style="{names}">'


def _css_text(heading: str) -> str:
    """A heading may hold the source's text, so only letters and digits stand for themselves."""
    text = Markup(heading.replace("<", " <")).striptags()
    return re.sub(r"[^\w ]", lambda sign: f"\\{ord(sign[0]):x} ", text)
