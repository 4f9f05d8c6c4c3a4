"""The inputs without which a risk is too low. They are missed on less evidence than other items."""

from math import ceil
from statistics import median

import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.core.resources import read_sql
from edrisk.core.small_counts import count_in_words
from edrisk.gates.arrivals import PERIODS
from edrisk.gates.facts import Fact, chance_of_at_most, volume
from edrisk.gates.feeds import HIGHEST_CHANCE
from edrisk.gates.item_shifts import HIGHEST_PRESENCE
from edrisk.gates.scope import Stretch
from edrisk.runtime.engine import lookups, scalar
from edrisk.schemas.profile import Profile
from edrisk.values.item_keys import split_key

VITALS = frozenset(
    {"heart rate", "respiratory rate", "systolic pressure", "oxygen saturation", "temperature", "gcs", "consciousness"}
)
# The vocabulary's keys for what shows shock, organ failure, infection, bleeding or a failing heart.
KEY_ITEMS = VITALS | {
    *("diastolic pressure", "mean arterial pressure", "supplemental oxygen", "oxygen flow", "fio2", "urine output"),
    *("mechanical ventilation", "ph", "ph (venous)", "pao2", "paco2", "bicarbonate", "base excess", "lactate"),
    *("sodium", "potassium", "glucose", "urea", "creatinine", "albumin", "bilirubin", "ldh"),
    *("haemoglobin", "white cells", "platelets", "inr", "d-dimer", "crp", "procalcitonin"),
    *("troponin t", "troponin i", "ck-mb", "bnp", "nt-probnp", "ejection fraction", "qtc"),
}
# The usual presence from which a vital sign is routine: taken from nearly everyone, in the first hour.
ROUTINE = 0.85
_FEEDS = {"observations": True, "triage": True, "complaints": True, "labs": False}
_KEY_ITEMS = pl.Schema({"item": pl.String(), "source_table": pl.String(), "due_after": pl.Float64()})


def is_key(item: str) -> bool:
    """Whether the item is one of KEY_ITEMS, in whichever unit."""
    return split_key(item).without_unit in KEY_ITEMS


def key_input_facts(
    db: DuckDBPyConnection, profile: Profile, stretch: Stretch, feeds: dict[str, list[Fact]]
) -> list[Fact]:
    """A fact per key feed or item and period, on the visits that have it against the number expected.

    `is_routine` marks what nearly every visit has, so that even one patient's lack of it says something.
    """
    presence = {item: min(profile.rate("has_item", item), HIGHEST_PRESENCE) for item in filter(is_key, profile.items)}
    routine = {item for item, each in presence.items() if item in VITALS and each >= ROUTINE}
    items = [(item, profile.items[item].source_table, 1 if item in routine else 6) for item in presence]
    longest = scalar(db, "SELECT max(hours_between(arrived_at, getvariable('until'))) FROM stays") or 0
    lookups(
        db,
        key_items=pl.DataFrame(items, _KEY_ITEMS, orient="row"),
        periods=pl.DataFrame({"hours": list({*PERIODS, ceil(max(stretch.hours, longest + 1))})}),
    )
    facts = [
        fact | {"is_routine": float(may_be_routine and _reaches_nearly_all(profile, feed))}
        for feed, may_be_routine in _FEEDS.items()
        for fact in feeds[feed]
    ]
    for item, hours, observed, awaited in db.execute(read_sql("gates/key_items")).fetchall():
        mean = awaited * presence[item]
        chance = chance_of_at_most(observed, mean, mean * (1 - presence[item]))
        found = count_in_words(observed)
        seen = f"Visits with {item} in the last {hours} hours: {found}, where about {mean:.0f} are usual."
        facts.append(volume(item, hours, observed, mean, chance, seen) | {"is_routine": float(item in routine)})
    return facts


def _reaches_nearly_all(profile: Profile, feed: str) -> bool:
    of_arrivals = [chance for kind, chance in profile.feeds[feed].chances.items() if kind.startswith("24h 0-")]
    return median(of_arrivals or [0]) >= HIGHEST_CHANCE
