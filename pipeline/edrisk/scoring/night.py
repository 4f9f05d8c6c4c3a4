"""Scores one site's visits at one as-of. These are functions of their arguments, and touch no file."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.core.resources import read_sql
from edrisk.features.inputs import Inputs
from edrisk.runtime import engine
from edrisk.runtime.threads import meanwhile
from edrisk.safety import bands
from edrisk.safety.findings import WARNING
from edrisk.safety.ignorance import ignorance, understated
from edrisk.safety.notes import gather, in_words, notes_of_the_night
from edrisk.safety.red_flags import RedFlags
from edrisk.schemas.frames import Contributions, ModelScores, RiskScores, polars_schema
from edrisk.schemas.profile import LEVELS
from edrisk.scoring.model import Adaptation, PortableModel
from edrisk.scoring.scores import score
from edrisk.settings.config import Bands
from edrisk.snapshots.frames import Snapshots


@dataclass(frozen=True)
class Night:
    """Which run, site and as-of the scores are of."""

    site: str
    as_of: datetime
    run_id: str
    run_kind: str
    is_tick: bool = False

    def columns(self, model_version: str) -> dict[str, pl.Expr]:
        """The provenance that every stored score has."""
        return {
            "site": pl.lit(self.site),
            "as_of": pl.lit(self.as_of, pl.Datetime("us", "UTC")),
            "model_version": pl.lit(model_version),
            "run_id": pl.lit(self.run_id),
        }


@dataclass(frozen=True)
class Transformed:
    """A row per snapshot: its screened and imputed variables, and its diagnoses' components."""

    completed: pl.DataFrame
    components: np.ndarray


@dataclass(frozen=True)
class SafetyRules:
    """What stands above the model: the limits, the site's band settings, and the gates' `warning` by `visit_id`."""

    red_flags: RedFlags
    bands: Bands
    row_warnings: pl.DataFrame


@dataclass(frozen=True)
class ScoredNight:
    """Frames of the schemas RiskScores, Notes, ModelScores and Contributions."""

    risks: pl.DataFrame
    notes: pl.DataFrame
    model_scores: pl.DataFrame
    contributions: pl.DataFrame


def transform(snapshots: Snapshots, model: PortableModel) -> Transformed:
    """Apply the model's screen, imputer and reducer. Nothing is fitted."""
    return Transformed(model.recipe.complete(snapshots), model.recipe.reducer.transform(snapshots))


def score_night(
    db: DuckDBPyConnection,
    snapshots: Snapshots,
    transformed: Transformed,
    model: PortableModel,
    adaptation: Adaptation,
    safety: SafetyRules,
    night: Night,
) -> ScoredNight:
    """A row of risks for each visit in the `roster` of `db`, from which `snapshots` were built. `db` is only read."""
    engine.set_variables(db, as_of=night.as_of)
    data_through = engine.scalar(db, read_sql("snapshots/data_through"))
    summary = pl.DataFrame(schema={"visit_id": pl.String, "risk": pl.Float64, "grave_findings": pl.String})
    cuts = bands.in_force(adaptation.bands, safety.bands)
    model_scores, contributions = (polars_schema(shape).to_frame() for shape in (ModelScores, Contributions))
    with meanwhile(lambda: _notes(db, snapshots, model, adaptation, safety, night)) as noted:
        if len(snapshots):
            matrix = model.recipe.join(transformed.completed, transformed.components)
            inputs = Inputs(snapshots, model.recipe, matrix, model.evaluator, is_one_night=True)
            scores = score(inputs, model, adaptation, is_brief=night.is_tick)
            summary, contributions = scores.summary, scores.contributions
            model_scores = by_model(snapshots, scores.risks, model.version, night)
        notes = noted()
    notes = gather(notes, understated(summary, notes, cuts))
    risks = (
        db.sql("SELECT visit_id, patient_id, status, scored_at FROM roster")
        .pl()
        .join(summary, on="visit_id", how="left")
        .join(in_words(notes), on="visit_id", how="left")
        .with_columns(
            **night.columns(model.version),
            model=pl.lit(model.champion),
            run_kind=pl.lit(night.run_kind),
            data_through=pl.lit(data_through, pl.Datetime("us")),
        )
        .with_columns(pl.col("scored_at", "data_through").dt.replace_time_zone("UTC"))
        .match_to_schema(polars_schema(RiskScores), missing_columns="insert", extra_columns="ignore")
        .with_columns(risk_band=bands.risk_band(cuts))
        .sort("risk", "visit_id", descending=[True, False], nulls_last=True)
    )
    return ScoredNight(risks, notes, model_scores, contributions)


def by_model(snapshots: Snapshots, risks: pl.DataFrame, model_version: str, night: Night) -> pl.DataFrame:
    """Turn a column of risks per model into the rows of ModelScores."""
    return (
        risks.with_columns(snapshots.rows["visit_id"])
        .unpivot(index="visit_id", variable_name="model", value_name="risk")
        .with_columns(**night.columns(model_version))
    )


def _notes(
    db: DuckDBPyConnection,
    snapshots: Snapshots,
    model: PortableModel,
    adaptation: Adaptation,
    safety: SafetyRules,
    night: Night,
) -> pl.DataFrame:
    items = adaptation.profile.items
    medians = {key: item.quantiles[LEVELS.index(0.5)] for key, item in items.items() if item.quantiles}
    return gather(
        notes_of_the_night(db, night.as_of, safety.red_flags, medians),
        ignorance(snapshots, model.items, safety.red_flags.vital_items, model.familiar_ages),
        safety.row_warnings.select("visit_id", kind=pl.lit(WARNING), note="warning", severity=2.0),
    )
