"""The synthetic `emg_visit`."""

import numpy as np
import polars as pl

from edrisk.synthetic import catalogue
from edrisk.synthetic.cohort import Cohort
from edrisk.synthetic.timeline import Timeline, synthetic_ids

_TRIAGE_CUTS = [-1.5, -0.3, 1.0, 2.0]


def visit_table(cohort: Cohort, timeline: Timeline, rng: np.random.Generator) -> pl.DataFrame:
    """A row per visit, in order of arrival. A departure or diagnosis after the timeline's end is null."""
    everyone = np.arange(len(cohort))
    urgency = 0.6 * cohort.severity + 0.8 * rng.standard_normal(len(cohort))
    diagnosed = np.minimum(np.ceil(rng.lognormal(np.log(70), 0.6, len(cohort))), cohort.stay - 5)
    diagnosed_at = timeline.stamp(everyone, diagnosed)
    patients, patient = np.unique(cohort.patient, return_inverse=True)
    table = pl.DataFrame(
        {
            "visit_id": timeline.visit_ids,
            "patient_id": synthetic_ids("P", len(patients)).gather(patient),
            "arrived_at": timeline.stamp(everyone, np.zeros(len(cohort))),
            "departed_at": timeline.stamp(everyone, cohort.stay),
            "sex": pl.Series(["F", "M"]).gather(cohort.is_male.astype(np.int64)),
            "age": cohort.age,
            "triage_level": np.where(cohort.event == 0, 1, 5 - np.searchsorted(_TRIAGE_CUTS, urgency)),
            "complaint": _lists("complaints", cohort, cohort.event == 0, rng),
            "diagnosis": _lists("diagnoses", cohort, cohort.event < diagnosed, rng).set(diagnosed_at.is_null(), None),
            "diagnosed_at": diagnosed_at,
        }
    )
    return table.sort("arrived_at", "visit_id")


def _lists(name: str, cohort: Cohort, states_outcome: np.ndarray, rng: np.random.Generator) -> pl.Series:
    """Each visit's delimited list, never empty."""
    entries = catalogue.read(name)
    is_outcome = pl.col("driver") == "outcome"
    outcomes = catalogue.choose(entries.filter(is_outcome), np.flatnonzero(states_outcome), rng)
    listed = pl.concat([outcomes, catalogue.draw(entries.filter(~is_outcome), cohort.propensity, rng)])
    unlisted = np.flatnonzero(np.bincount(listed["visit"].to_numpy(), minlength=len(cohort)) == 0)
    listed = pl.concat(
        [listed, catalogue.choose(entries.filter(pl.col("driver").is_in(["minor", "any"])), unlisted, rng)]
    )
    lists = listed.group_by("visit").agg("text").sort("visit")
    delimiter = pl.Series(["; ", ";", "；", ", "]).gather(rng.choice(4, len(cohort), p=[0.6, 0.15, 0.15, 0.1]))
    return lists.select(pl.col("text").list.join(delimiter)).to_series()
