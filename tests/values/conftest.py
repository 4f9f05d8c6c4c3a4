import shutil
from collections.abc import Callable
from pathlib import Path

import pytest

from edrisk.core.resources import RULES


@pytest.fixture
def edited(tmp_path: Path) -> Callable[[str, str, str], Path]:
    """A copy of the rules with one passage of one file replaced."""

    def edit(file: str, old: str, new: str) -> Path:
        shutil.copytree(RULES, tmp_path, dirs_exist_ok=True)
        text = (tmp_path / file).read_text(encoding="utf-8")
        assert old in text
        (tmp_path / file).write_text(text.replace(old, new, 1), encoding="utf-8")
        return tmp_path

    return edit
