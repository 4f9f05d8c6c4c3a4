from datetime import timedelta

import polars as pl
import pytest
from scipy.special import expit

from edrisk.commands.models import models
from edrisk.commands.monitor import monitor
from edrisk.commands.night import night
from edrisk.commands.train import train
from edrisk.core.errors import EdriskError
from edrisk.gates.risk_level import _level
from edrisk.synthetic import warehouse
from edrisk.workspace import artifacts
from edrisk.workspace.versions import promotions
from edrisk.workspace.versions.card import read_card, versions
from tests.demo_site import LAST_NIGHT, TRAINED_AT, create_workspace, run_night
from tests.stored.make import tiny_tables

pytestmark = pytest.mark.slow


def train_on(root, tables):
    workspace = create_workspace(root, tables)
    workspace.config.write_text(workspace.config.read_text().replace('promotion = "manual"', 'promotion = "auto"'))
    train(root, TRAINED_AT.isoformat())
    return workspace, read_card(workspace, versions(workspace)[-1])


def report_of(workspace, card):
    return (workspace.reports / "models" / f"{card.version}.html").read_text()


@pytest.mark.drill
def test_a_site_without_orders_is_told_so_and_publishes_once_a_person_agrees(tmp_path, capsys):
    tables = tiny_tables(400)
    workspace, card = train_on(tmp_path, tables | {"emg_order": tables["emg_order"].clear()})
    assert (card.champion, card.test, card.provisional.is_level_a_guess) == ("clinical", {}, True)
    for text in (capsys.readouterr().out, report_of(workspace, card)):
        assert "is a guess" in text
        assert "emg_order is empty" in text
        assert "AUROC" not in text
    with pytest.raises(EdriskError, match="No model is in service"):
        run_night(workspace)

    models(tmp_path, "promote", card.version, "A trial", None)
    scored = run_night(workspace).drop_nulls("risk")
    assert len(scored) > 0
    assert scored["is_extrapolated"].all()
    assert scored["risk_lr", "risk_gbm", "risk_fuzzy_xgb_rf"].count().row(0) == (0, 0, 0)
    night(tmp_path, LAST_NIGHT.isoformat())
    assert f"Model {card.version} is provisional" in capsys.readouterr().out
    monitor(tmp_path, LAST_NIGHT.isoformat())
    models(tmp_path, None, None, None, None)
    assert "clinical (provisional)" in capsys.readouterr().out

    # The night's gate has no test figures, and must still tell a thousandth of the usual risk from the usual.
    usual = pl.repeat(expit(card.provisional.log_odds_mean), 30, eager=True).to_numpy()
    sound, damaged = (_level(risks, usual[:0], card)["chance"] for risks in (usual, usual / 1_000))
    assert damaged < 1e-5 < 0.4 < sound


@pytest.mark.drill
def test_a_growing_site_learns_from_its_events_and_then_gets_a_full_model(tmp_path):
    workspace, card = train_on(tmp_path, tiny_tables(500))
    assert 10 <= card.provisional.n_cases < 30
    assert (card.champion, card.training.promotion, promotions.in_service(workspace)) == ("blend", "auto", [])
    assert f"rests on {card.provisional.n_cases} patients with an event" in report_of(workspace, card)
    promotions.promote(workspace, card.version, "A trial")

    warehouse.write(tiny_tables(), tmp_path / "warehouse")
    workspace.config.write_text(workspace.config.read_text().replace("[training]", '[training]\nmodels = ["lr"]'))
    train(tmp_path, (LAST_NIGHT - timedelta(days=1)).isoformat())
    full = read_card(workspace, versions(workspace)[-1])
    assert (full.provisional, full.comparison.version) == (None, card.version)
    assert full.comparison.n_patients > 0


@pytest.mark.drill
def test_a_provisional_model_waits_in_the_shadow_of_a_full_one(workspace):
    config, current = workspace.config.read_text(), promotions.in_service(workspace)
    warehouse.write(tiny_tables(100), workspace.root / "short")
    workspace.config.write_text(config.replace('"warehouse"', '"short"'))
    train(workspace.root, TRAINED_AT.isoformat())
    workspace.config.write_text(config)

    published = run_night(workspace).drop_nulls("risk")
    assert promotions.in_service(workspace) == current
    assert published["risk_lr"].null_count() == 0
    shadow = pl.read_parquet(artifacts.SHADOW_SCORES.kept_in(workspace.runs / published["run_id"][0]))
    assert shadow["model"].to_list() == ["clinical"] * len(published)
