"""A night's transform and score stages."""

import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection

from edrisk import engine
from edrisk.engine import scalar
from edrisk.evaluation.evidence import EVIDENCE
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.inputs import Inputs
from edrisk.gates.row_warnings import row_warnings
from edrisk.gates.usual import LEVELS, Profile
from edrisk.models.store import load_scorer
from edrisk.records import NOTES, RISKS
from edrisk.resources import read_sql
from edrisk.run import Counts, Run
from edrisk.safety import bands
from edrisk.safety.findings import WARNING
from edrisk.safety.ignorance import familiar_ages_of_format_1, ignorance
from edrisk.safety.notes import gather, in_words, notes_of_the_night
from edrisk.safety.red_flags import RedFlags
from edrisk.schemas import Contributions, ModelScores, Notes, RiskScores, conform, polars_schema
from edrisk.scoring import scores as scoring
from edrisk.snapshots.frames import Snapshots
from edrisk.storage import read_json


def transform(run: Run, site: str) -> Counts:
    recipe = load_scorer(run.workspace, run.card.version).recipe
    snapshots = Snapshots.load(run.draft / "snapshots")
    completed = recipe.imputer.transform(recipe.screen.transform(snapshots))
    completed.write_parquet(run.draft / "completed.parquet")
    np.save(run.folder / "components.npy", recipe.reducer.transform(snapshots))
    return {"snapshots": len(snapshots), "variables": completed.width}


def score(run: Run, site: str) -> Counts:
    card, snapshots = run.card, Snapshots.load(run.draft / "snapshots")
    scorer = load_scorer(run.workspace, card.version)
    with engine.connect(run.database(site)) as db:
        engine.set_variables(db, as_of=run.plan.as_of)
        roster = db.sql("SELECT visit_id, patient_id, status, scored_at FROM roster").pl()
        notes = _notes(run, site, db, snapshots)
        data_through = scalar(db, read_sql("snapshots/data_through"))

    summary = pl.DataFrame(schema={"visit_id": pl.String})
    model_scores = pl.DataFrame(schema=polars_schema(ModelScores))
    contributions = pl.DataFrame(schema=polars_schema(Contributions))
    if len(snapshots):
        completed = pl.read_parquet(run.draft / "completed.parquet", glob=False)
        matrix = scorer.recipe.join(completed, np.load(run.folder / "components.npy"))
        inputs = Inputs(snapshots, scorer.recipe, matrix, FuzzyEvaluator.load(run.rules))
        scores = scoring.score(inputs, scorer, card, site)
        summary, contributions = scores.summary, scores.contributions
        model_scores = by_model(run, site, card.version, snapshots, scores.risks)

    table = roster.join(summary, on="visit_id", how="left").join(in_words(notes), on="visit_id", how="left")
    table = table.with_columns(
        **_provenance(run, site, card.version),
        model=pl.lit(card.champion),
        run_kind=pl.lit(run.plan.kind),
        data_through=pl.lit(data_through, pl.Datetime("us")),
    )
    table = table.with_columns(pl.col("scored_at", "data_through").dt.replace_time_zone("UTC"))
    table = table.match_to_schema(polars_schema(RiskScores), missing_columns="insert", extra_columns="ignore")
    table = table.with_columns(risk_band=bands.risk_band(bands.in_force(card.bands, run.settings.bands)))
    table = table.sort("risk", "visit_id", descending=[True, False], nulls_last=True)
    conform(table, RiskScores).write_parquet(run.draft / RISKS)
    conform(notes, Notes).write_parquet(run.draft / NOTES)
    conform(model_scores, ModelScores).write_parquet(run.draft / "model_scores.parquet")
    conform(contributions, Contributions).write_parquet(run.draft / "contributions.parquet")
    return {"rows": len(table), "scored": table["risk"].count()}


def _notes(run: Run, site: str, db: DuckDBPyConnection, snapshots: Snapshots) -> pl.DataFrame:
    card, red_flags = run.card, RedFlags.load(run.present_rules)
    usual = Profile.model_validate(card.sites[site].profile).items
    medians = {key: item.quantiles[LEVELS.index(0.5)] for key, item in usual.items() if item.quantiles}
    ages = card.familiar_ages
    if ages is None:
        ages = familiar_ages_of_format_1(read_json(run.workspace.models / card.version / EVIDENCE)["baseline"])
    return gather(
        notes_of_the_night(db, run.plan.as_of, red_flags, medians),
        ignorance(snapshots, card.items, red_flags.vital_items, ages),
        row_warnings(run, site, snapshots).select("visit_id", kind=pl.lit(WARNING), note="warning", severity=2.0),
    )


def by_model(run: Run, site: str, version: str, snapshots: Snapshots, risks: pl.DataFrame) -> pl.DataFrame:
    """Turn a column of risks per model into the rows of ModelScores."""
    return (
        risks.with_columns(snapshots.rows["visit_id"])
        .unpivot(index="visit_id", variable_name="model", value_name="risk")
        .with_columns(**_provenance(run, site, version))
    )


def _provenance(run: Run, site: str, version: str) -> dict[str, pl.Expr]:
    return {
        "site": pl.lit(site),
        "as_of": pl.lit(run.plan.as_of, pl.Datetime("us", "UTC")),
        "model_version": pl.lit(version),
        "run_id": pl.lit(run.id),
    }
