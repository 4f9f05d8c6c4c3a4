"""The synthetic `emg_observation`: vitals, cardiac studies and medical history."""

import numpy as np
import polars as pl

from edrisk.synthetic import catalogue, panels
from edrisk.synthetic.cohort import Cohort
from edrisk.synthetic.timeline import Timeline


def observation_table(cohort: Cohort, timeline: Timeline, rng: np.random.Generator) -> pl.DataFrame:
    """The observations in time order, with nothing from after the timeline's end."""
    rounds = panels.schedule(cohort, catalogue.read("observation_panels"), rng)
    visit = np.concatenate([taken.visit for taken in rounds])
    observed_at = timeline.stamp(visit, np.concatenate([taken.minute for taken in rounds]))
    values = panels.measure(cohort, rounds, catalogue.read("observation_items"), observed_at, rng)
    measured = values.select(
        timeline.visit_ids.gather(visit).gather(values["round"]).alias("visit_id"),
        observed_at.gather(values["round"]).alias("observed_at"),
        "item",
        "value",
        "unit",
    )
    studied = np.unique(np.concatenate([taken.visit for taken in rounds if taken.panel["organ"] == "heart"]))
    return measured.merge_sorted(_history(cohort, timeline, studied, rng), "observed_at")


def _history(cohort: Cohort, timeline: Timeline, visit: np.ndarray, rng: np.random.Generator) -> pl.DataFrame:
    """The checklist that is filled in for patients whose heart is studied."""
    minute = np.minimum(rng.integers(10, 45, len(visit)), cohort.care[visit] - 1)
    answers = pl.DataFrame(
        {
            "visit_id": timeline.visit_ids.gather(visit),
            "observed_at": timeline.stamp(visit, minute),
            **{illness: has[visit] for illness, has in cohort.chronic.items()},
        }
    )
    return (
        answers.drop_nulls("observed_at")
        .unpivot(index=["visit_id", "observed_at"], variable_name="item")
        .with_columns(value=pl.when("value").then(pl.lit("yes")).otherwise(pl.lit("no")), unit=pl.lit(None, pl.String))
        .sort("observed_at", "visit_id", "item")
    )
