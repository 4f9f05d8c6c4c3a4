"""Learns what is usual at a site from its recent history."""

from datetime import datetime
from typing import Any

import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.core.resources import read_sql
from edrisk.core.small_counts import FEWEST_SHOWN
from edrisk.gates.arrivals import arrival_times, learn_arrivals
from edrisk.gates.census import learn_census
from edrisk.gates.clocks import learn_clocks
from edrisk.gates.feeds import learn_feeds
from edrisk.gates.rates import count_faults
from edrisk.gates.repeats import learn_repeats
from edrisk.gates.scope import look_at_recent_history
from edrisk.runtime.engine import scalar, set_variables
from edrisk.schemas.profile import DIGITS, LEVELS, ItemProfile, Profile


def site_profile(db: DuckDBPyConnection, as_of: datetime) -> dict[str, Any]:
    """The `Profile` of a site's cleaned history, as the JSON that a card stores."""
    stretch = look_at_recent_history(db, as_of)
    set_variables(db, levels=list(LEVELS), fewest_shown=FEWEST_SHOWN)
    db.execute(read_sql("gates/profile_items"))
    items = db.table("profile_items").pl()
    items = items.with_columns(pl.col("quantiles").list.eval(pl.element().round_sig_figs(DIGITS)))
    profile = Profile(
        visits=scalar(db, "SELECT count(*) FROM stays"),
        arrivals=learn_arrivals(arrival_times(db), stretch),
        census=learn_census(db, stretch),
        feeds=learn_feeds(db, stretch),
        repeats=learn_repeats(db),
        clocks=learn_clocks(db),
        items={row["item"]: ItemProfile(**row) for row in items.sort("item").iter_rows(named=True)},
        terms=dict(db.sql("SELECT kind, list(term ORDER BY term) FROM profile_terms GROUP BY 1 ORDER BY 1").fetchall()),
    )
    profile.rates = {
        fact: {subject: round(affected / total, 3) for subject, affected, total in counts if affected}
        for fact, counts in count_faults(db, profile).items()
    }
    return profile.model_dump(mode="json")
