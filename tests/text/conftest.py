import shutil
from pathlib import Path

import pytest

from edrisk.clean.rules import Rules
from edrisk.core.resources import RULES
from edrisk.text.events import EventRules


@pytest.fixture(scope="session")
def event_rules():
    return EventRules.load(RULES)


@pytest.fixture(scope="session")
def term_rules():
    return Rules.load(RULES).terms


@pytest.fixture
def site_rules(tmp_path):
    """A copy of the rule files, as a site has."""
    return Path(shutil.copytree(RULES, tmp_path / "rules"))


@pytest.fixture(scope="session")
def cases():
    """Reads a file of "text => answer | answer" lines."""

    def read(name):
        lines = (Path(__file__).parent / "cases" / f"{name}.txt").read_text(encoding="utf-8").splitlines()[1:]
        pairs = (line.split(" =>") for line in lines)
        return {text: sorted(filter(None, map(str.strip, answers.split("|")))) for text, answers in pairs}

    return read
