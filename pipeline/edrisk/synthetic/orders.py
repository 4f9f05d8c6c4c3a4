"""The synthetic `emg_order`: drugs, routine notes, events, and notes that only look like events."""

import numpy as np
import polars as pl

from edrisk.synthetic import catalogue
from edrisk.synthetic.cohort import Cohort
from edrisk.synthetic.timeline import Timeline, synthetic_ids


def order_table(cohort: Cohort, timeline: Timeline, rng: np.random.Generator) -> pl.DataFrame:
    """The orders in time order, with nothing from after the timeline's end. Only their text shows an event."""
    drugs, records = catalogue.read("drugs"), catalogue.read("records")
    rescued, dead = np.flatnonzero(np.isfinite(cohort.rescue)), np.flatnonzero(np.isfinite(cohort.death))

    def routine(entries: pl.DataFrame, order_type: str) -> pl.DataFrame:
        rows = catalogue.draw(entries.filter(pl.col("driver").is_in(list(cohort.propensity))), cohort.propensity, rng)
        # Timed from arrival alone: were they spread over the stay, their pace would tell how it ends.
        minute = np.ceil(rng.lognormal(np.log(60), 1.1, len(rows)))
        in_care = minute < cohort.care[rows["visit"].to_numpy()]
        return rows.with_columns(minute=minute, order_type=pl.lit(order_type)).filter(in_care)

    def timed(entries: pl.DataFrame, visit: np.ndarray, minute: np.ndarray, order_type: str) -> pl.DataFrame:
        return catalogue.choose(entries, visit, rng).with_columns(minute=minute, order_type=pl.lit(order_type))

    def after_rescue(entries: pl.DataFrame, order_type: str) -> pl.DataFrame:
        return timed(entries, rescued, cohort.rescue[rescued] + rng.integers(1, 25, len(rescued)), order_type)

    orders = pl.concat(
        [
            routine(drugs, "medication"),
            routine(records, "record"),
            timed(records.filter(driver="rescue"), rescued, cohort.rescue[rescued], "record"),
            timed(records.filter(driver="death"), dead, cohort.death[dead], "record"),
            after_rescue(drugs.filter(driver="rescue"), "medication"),
            after_rescue(drugs.filter(driver="rescue"), "medication"),
            after_rescue(catalogue.read("diagnoses").filter(driver="outcome"), "diagnosis"),
        ]
    ).sort("visit", "minute", maintain_order=True)
    visit = orders["visit"].to_numpy()
    table = orders.select(
        order_id=synthetic_ids("O", len(orders)),
        visit_id=timeline.visit_ids.gather(visit),
        ordered_at=timeline.stamp(visit, orders["minute"].to_numpy()),
        clinical_record="text",
        order_type="order_type",
    )
    return table.drop_nulls("ordered_at").sort("ordered_at", "order_id")
