"""Columns whose times never reach the afternoon, as when a 12-hour clock is written without AM or PM."""

from collections.abc import Mapping

import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.core.resources import read_sql
from edrisk.core.small_counts import count_in_words
from edrisk.gates.facts import RAREST, Fact, chance_of_at_most, rate
from edrisk.gates.scope import Stretch
from edrisk.schemas.profile import ClockProfile
from edrisk.settings.config import Settings

# Such a clock writes noon and midnight as 12, or more rarely as 0.
DIALS = ((1, 12), (0, 11))
# At a site that works through the night, at least this share of visits have a time in the other half of the day.
IN_THE_OTHER_HALF = 0.5
# The share of visits that each end of the dial must have. A morning clinic has none in the small hours.
AT_EACH_END = 0.1
_HOUR = pl.col("hour")


def half_day_facts(
    db: DuckDBPyConnection,
    settings: Settings,
    site: str,
    stretch: Stretch,
    clocks: Mapping[str, ClockProfile],
    casualties: pl.Series | None = None,
) -> list[Fact]:
    """A fact per column that keeps to one half of the day. `chance` is that of its doing so on a sound clock."""
    times = db.sql(read_sql("gates/clock_times")).pl()
    if casualties is not None:
        times = times.remove(pl.col("visit_id").is_in(casualties.implode()))
    # A wrong arrival shows in the other tables' times.
    misplaced = times.filter("is_misplaced")
    facts = []
    for (table, name), rows in sorted(times.partition_by("source_table", "name", as_dict=True).items()):
        own = settings.sources[site].tables.get(table)
        zone = (own and own.timezone) or settings.timezone_of(site)
        rows = rows.with_columns(hour=pl.col("stamp").dt.convert_time_zone(zone).dt.hour())
        is_arrival = name == "arrived_at"
        wrong = misplaced if is_arrival else misplaced.filter(source_table=table, name=name)
        baseline = max((clock.early_share for key, clock in clocks.items() if is_arrival or key == table), default=0)
        chances = {dial: _chance(rows, dial, wrong["visit_id"], baseline, stretch) for dial in DIALS}
        first, last = dial = min(chances, key=chances.__getitem__)
        if chances[dial] < 1:
            visits = _visits(rows.filter("is_in_window"))
            seen = (
                f"{table}.{name}: the times of {count_in_words(visits)} visits lie between {first:02}:00 and {last}:59"
            )
            seen += (
                ", as on a 12-hour clock without AM or PM." if chances[dial] < RAREST else ", as they may by chance."
            )
            facts.append({"subject": f"{table}.{name}", "amount": visits, "chance": chances[dial], "seen": seen})
    return facts


def _visits(rows: pl.DataFrame) -> int:
    return rows["visit_id"].n_unique()


def _chance(
    rows: pl.DataFrame, dial: tuple[int, int], misplaced: pl.Series, baseline: float, stretch: Stretch
) -> float:
    recent, is_beyond = rows.filter("is_in_window"), ~_HOUR.is_between(*dial)
    visits = _visits(recent)
    # The odd time that was put right by hand does not clear the clock.
    strays = max(visits // 50, visits >= 20)
    if not visits or _visits(recent.filter(is_beyond)) > strays:
        return 1
    wrong = _visits(recent.filter(pl.col("visit_id").is_in(misplaced.implode())))
    chance = rate("", wrong, visits, max(baseline, 2 * RAREST), "")["chance"] if wrong > 1 else 1.0
    # A shorter window may lie in the morning. A source that died at noon still has the evening before.
    beyond, everyone = _visits(rows.filter(is_beyond)), _visits(rows)
    ends = (_visits(rows.filter(_HOUR.is_between(*hours))) for hours in ((1, 4), (9, 12)))
    if stretch.hours >= 24 and beyond <= strays and min(ends) >= max(AT_EACH_END * everyone, 1):
        mean = everyone * IN_THE_OTHER_HALF
        return chance * chance_of_at_most(beyond, mean, mean * (1 - IN_THE_OTHER_HALF))
    # A clock that is merely behind misplaces every visit's times, a lost PM only the afternoon's.
    return chance if stretch.hours >= 24 or wrong < visits else 1
