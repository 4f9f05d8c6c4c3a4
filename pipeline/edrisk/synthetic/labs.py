"""The synthetic `lab_master` and `lab_result`."""

import numpy as np
import polars as pl

from edrisk.synthetic import catalogue, panels
from edrisk.synthetic.cohort import Cohort
from edrisk.synthetic.timeline import Timeline, synthetic_ids


def lab_tables(cohort: Cohort, timeline: Timeline, rng: np.random.Generator) -> tuple[pl.DataFrame, pl.DataFrame]:
    """`lab_master` and `lab_result`, each in time order and with nothing from after the timeline's end."""
    menu = catalogue.read("lab_panels")
    rounds = panels.schedule(cohort, menu, rng)
    visit = np.concatenate([taken.visit for taken in rounds])
    collected = np.concatenate([taken.minute for taken in rounds])
    panel = np.repeat(np.arange(len(rounds)), [len(taken.visit) for taken in rounds])
    turnaround = np.ceil(menu["turnaround_minutes"].to_numpy()[panel] * rng.lognormal(0, 0.3, len(visit)))
    resulted_at = timeline.stamp(visit, collected + turnaround)
    # Numbered by visit and time, as a laboratory would, and not by panel.
    test_ids = synthetic_ids("T", len(visit)).gather(np.argsort(np.lexsort((collected, visit))))

    master = pl.DataFrame(
        {
            "test_id": test_ids,
            "visit_id": timeline.visit_ids.gather(visit),
            "collected_at": timeline.stamp(visit, collected),
            "specimen": menu["specimen"].gather(panel),
        }
    )
    results = panels.measure(cohort, rounds, catalogue.read("lab_items"), resulted_at, rng)
    test = results["round"]
    return (
        master.drop_nulls("collected_at").sort("collected_at", "test_id"),
        results.select(
            test_ids.gather(test).alias("test_id"),
            "item",
            "value",
            "unit",
            resulted_at=resulted_at.gather(test).set_sorted(),
        ),
    )
