import re
from datetime import UTC, datetime, timedelta

import pytest

from edrisk.core.errors import EdriskError
from edrisk.models.registry import MODEL_CLASSES
from edrisk.runtime import clock
from edrisk.settings.config import Settings
from edrisk.settings.model_names import MODELS
from edrisk.workspace.folder import Workspace

SOURCE = 'sources.main.location = "warehouse"\n'


def read(tmp_path, text):
    (tmp_path / "edrisk.toml").write_text(text, encoding="utf-8")
    return Workspace(tmp_path).settings()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('outcome.horzon = "3d"', "outcome.horzon: unknown key"),
        ("outcome.horizon = 72", "outcome.horizon: 72 is not a duration"),
        ('outcome.horizon = "0h"', "outcome.horizon"),
        ('timezone = "CEST"', "timezone: 'CEST' is not a time zone"),
        ('training.landmarks = ["soon"]', "training.landmarks: 'soon' is not a duration"),
        ('training.champion = "svm"', 'champion must be "auto" or one of clinical, lr'),
        ("bands.thresholds = {moderate = 0.3, high = 0.2, very_high = 0.5}", "thresholds must rise"),
        ("format_version = 99", "Upgrade edrisk"),
        ('sources."../up".location = "x"', "sources.../up"),
        ("[training", "not valid TOML"),
    ],
)
def test_a_faulty_setting_is_named(line, message, tmp_path):
    with pytest.raises(EdriskError, match=re.escape(message)):
        read(tmp_path, SOURCE + line)


def test_settings_survive_the_runs_plan(tmp_path):
    settings = read(tmp_path, "\ufeff" + SOURCE + 'outcome.horizon = "90m"\ntraining.landmarks = ["120m", "2h", "4d"]')
    assert settings.training.landmarks == ("2h", "4d")
    assert settings.outcome.horizon == timedelta(minutes=90)
    assert Settings.model_validate(settings.model_dump(mode="json")) == settings


@pytest.mark.parametrize(
    ("text", "in_utc"),
    [
        ("2026-07-01T02:00", "2026-07-01T00:00"),
        ("2026-07-01", "2026-06-30T22:00"),
        ("2026-07-01 02:00-04:00", "2026-07-01T06:00"),
        ("2026-10-25T02:30", "2026-10-25T01:30"),
        ("2026-03-29T02:30", "2026-03-29T01:30"),
        (None, "2026-01-01T09:00"),
    ],
)
def test_the_as_of(text, in_utc, tmp_path):
    settings = read(tmp_path, f'timezone = "Europe/Copenhagen"\n{SOURCE}sources.main.lag = "3h"')
    as_of = clock.resolve_as_of(text, settings, started=datetime(2026, 1, 1, 12, tzinfo=UTC))
    assert as_of == datetime.fromisoformat(in_utc + "Z")


def test_the_models_names_are_those_of_their_classes():
    assert tuple(MODEL_CLASSES) == MODELS
