"""The examples that can be judged without running a command."""

import re
import shutil
import tomllib

import pytest
import typer

from edrisk.cli import app
from edrisk.core.resources import RULES
from edrisk.gates.suites import read_suites
from edrisk.safety.red_flags import RED_FLAGS, RedFlags
from edrisk.settings.config import Settings
from tests.docs.manual import NOT_RUN, PAGES, blocks, prose

OF_RED_FLAGS = f"# rules/{RED_FLAGS}\n"


@pytest.mark.parametrize("text", blocks("toml"), ids=lambda text: text.partition("\n")[0])
def test_settings_and_rules_are_valid(text, tmp_path):
    if text.startswith(OF_RED_FLAGS):
        shutil.copytree(RULES, tmp_path, dirs_exist_ok=True)
        (tmp_path / RED_FLAGS).write_text(f"[ages]\nnewborn = 0.08\n{text}", encoding="utf-8")
        assert RedFlags.load(tmp_path).vital_items == list(tomllib.loads(text)["items"])
        return
    settings = tomllib.loads(text)
    settings.setdefault("sources", {}).setdefault("main", {}).setdefault("location", "warehouse")
    assert Settings.model_validate(settings).model_fields_set == set(settings)


def test_the_changed_checks_are_read(tmp_path):
    (text,) = blocks("json")
    (tmp_path / "extraction.json").write_text(text, encoding="utf-8")
    checks = {check.meta.check: check for check in read_suites(tmp_path)["extraction"]}
    assert checks["old_model"].kwargs["max_value"] == 180
    assert (checks["complaints_feed"].severity, checks["at_least_30"].severity) == ("warning", "critical")


def test_commands_in_the_text_have_the_options_that_it_gives_them():
    commands = typer.main.get_command(app).commands
    named = [found for page in PAGES for found in re.findall(r"`edrisk (\w+)([^`]*)`", prose(page))]
    assert len(named) > 30
    for name, rest in named:
        options = {option for parameter in commands[name].params for option in parameter.opts}
        assert set(re.findall(r"--[\w-]+", rest)) <= options, name


def test_few_blocks_are_spared_from_running():
    assert sum(text.startswith(NOT_RUN) for text in blocks("sh")) <= 3
