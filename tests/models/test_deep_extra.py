"""The list of models, and life with and without Keras."""

import json
import os
import subprocess
import sys

import pytest
from pydantic import ValidationError

from edrisk.commands.train import train
from edrisk.core.errors import EdriskError
from edrisk.core.storage import read_json, write_json
from edrisk.runner.begin import begin_night
from edrisk.settings import model_names
from edrisk.settings.config import Training
from edrisk.workspace.versions import checksums
from edrisk.workspace.versions.card import versions
from edrisk.workspace.versions.files import CARD
from tests.demo_site import LAST_NIGHT, create_workspace
from tests.evaluation.cohorts import edit


@pytest.fixture
def without_keras(monkeypatch):
    monkeypatch.setitem(sys.modules, "keras", None)


def python(code, **environment):
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def test_the_published_models_are_always_fitted_and_a_wrong_name_is_refused():
    assert Training().models == model_names.STANDARD
    assert Training(models=["lstm", "knn", "knn"]).models == ("lr", "knn", "gbm", "fuzzy_xgb_rf", "lstm")
    with pytest.raises(ValidationError, match="there is no model 'svm'; choose among clinical, lr, tree"):
        Training(models=["svm"])
    with pytest.raises(ValidationError, match="add cnn to models"):
        Training(champion="cnn")


def test_only_the_networks_need_the_extra(without_keras):
    unavailable = {name for name in model_names.MODELS if model_names.why_unavailable(name)}
    assert unavailable == {"mlp", "cnn", "lstm", "fuzzy_cnn", "embedding_ensemble", "hybrid_vote"}


def test_training_without_the_extra_stops_before_it_begins(without_keras, tmp_path):
    workspace = create_workspace(tmp_path, {})
    edit(workspace.config, 'champion = "auto"', 'models = ["hybrid_vote"]')
    with pytest.raises(EdriskError, match=r"training.models .* hybrid_vote.* pip install \"edrisk\[deep\]\""):
        train(workspace.root, None)
    assert not list(workspace.staging.glob("*"))


@pytest.mark.slow
def test_a_night_without_the_extra_stops_before_its_first_stage(without_keras, workspace):
    (version,) = versions(workspace)
    card = read_json(workspace.models / version / CARD)
    card["training"]["models"] = [*model_names.STANDARD, "cnn"]
    write_json(workspace.models / version / CARD, card)
    checksums.record(workspace.models / version)
    with pytest.raises(EdriskError, match=rf"{version} has the model cnn.*edrisk\[deep\]"):
        begin_night(workspace, "main", LAST_NIGHT)


@pytest.mark.drill
def test_the_core_never_imports_keras_and_the_users_keras_settings_do_not_matter(tmp_path):
    (tmp_path / ".keras").mkdir()
    (tmp_path / ".keras" / "keras.json").write_text(json.dumps({"backend": "torch", "floatx": "float16"}))
    code = """
import pkgutil, sys
from edrisk.schemas.stage_order import NIGHT, TRAIN
for target in ("edrisk.cli:main", "edrisk.models.registry", *(stage.function for stage in TRAIN + NIGHT)):
    pkgutil.resolve_name(target)
print([name for name in ("keras", "jax") if name in sys.modules])
from edrisk.models.deep import keras
print(keras.backend.backend(), keras.config.floatx())
"""
    assert python(code, HOME=str(tmp_path), KERAS_BACKEND="tensorflow").splitlines() == ["[]", "jax float32"]
