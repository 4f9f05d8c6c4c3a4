"""The functions that the stages wrap give the same night with no run, and no file between them."""

from copy import deepcopy
from dataclasses import replace
from datetime import timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import logit

from edrisk.clean.rules import Rules
from edrisk.clean.site import clean
from edrisk.extract.scope import Scope, Window
from edrisk.extract.staging import stage_source
from edrisk.runtime import engine
from edrisk.safety.entries import collect_entries
from edrisk.safety.red_flags import RedFlags
from edrisk.scoring.night import Night, SafetyRules, score_night, transform
from edrisk.settings.config import BandCuts
from edrisk.snapshots import build
from edrisk.workspace.versions.store import load_adaptation, load_model
from tests.demo_site import LAST_NIGHT, run_night

pytestmark = pytest.mark.slow


def test_a_night_in_memory_is_the_published_one_and_follows_the_sites_adaptation(workspace, tmp_path):
    published, settings = run_night(workspace), workspace.settings()
    version, source, start = published["model_version"][0], settings.sources["main"], LAST_NIGHT - timedelta(days=1)
    model, site = load_model(workspace, version), load_adaptation(workspace, version, "main")
    scope = Scope(LAST_NIGHT, Window.since(start, source, site.conventions.longest_stay))
    stage_source(source, scope, tmp_path / "raw.duckdb", site="main", base=workspace.root, timezone="UTC")
    rules, red_flags = Rules.load(model.rules), RedFlags.load(workspace.rules)
    safety = SafetyRules(red_flags, settings.bands, pl.DataFrame(schema={"visit_id": pl.String, "warning": pl.String}))
    night = Night("main", LAST_NIGHT, published["run_id"][0], "live")

    with engine.connect() as db:
        db.execute(f"ATTACH '{tmp_path / 'raw.duckdb'}'; COPY FROM DATABASE raw TO memory; DETACH raw")
        conventions = clean(db, rules, source, LAST_NIGHT, site.conventions, start)
        collect_entries(db, red_flags, rules, rules, source, conventions)
        snapshots = build.at_night(db, "main", LAST_NIGHT, start)
        transformed = transform(snapshots, model)
        calibrators = deepcopy(site.calibrators)
        calibrators[model.champion].intercept_ += 1
        other = replace(site, calibrators=calibrators, bands=BandCuts(moderate=1e-9, high=2e-9, very_high=3e-9))
        here, elsewhere = (
            score_night(db, snapshots, transformed, model, each, safety, night).risks for each in (site, other)
        )

    assert_frame_equal(here, published, check_exact=True)
    here, elsewhere = here.drop_nulls("risk"), elsewhere.drop_nulls("risk")
    assert logit(elsewhere["risk"].to_numpy()) == pytest.approx(logit(here["risk"].to_numpy()) + 1, abs=0.01)
    assert set(elsewhere["risk_band"]) == {"very_high"}
