"""Facts about a training's source, which has no profile yet to be held against."""

from datetime import UTC, datetime, timedelta

from duckdb import DuckDBPyConnection

from edrisk.core.resources import read_sql
from edrisk.gates.clocks import delays
from edrisk.gates.facts import Fact, amount, share
from edrisk.gates.rates import count_faults, phrase
from edrisk.gates.scope import look_at, look_at_recent_history
from edrisk.runtime.engine import scalar, set_variables
from edrisk.schemas.profile import Profile

PARTS = 20
# A feed is judged for gaps where a part of the history usually has this many visits with a row.
FEWEST_VISITS = 30


def training_source_facts(db: DuckDBPyConnection, as_of: datetime) -> dict[str, list[Fact]]:
    """The frames of a training's extraction gate, except `half_days`. It changes the stretch on `db`."""
    stretch = look_at_recent_history(db, as_of)
    counted = count_faults(db, Profile(visits=0))
    facts = {
        f"past_{fact}": [share(name, affected, total, *phrase(fact, name)) for name, affected, total in counted[fact]]
        for fact in ("rejects", "duplicates", "orphans")
    }
    facts["past_clocks"] = [
        share(name, int((rows["delay"] < -1).sum()), len(rows), "dated more than an hour too early")
        for name, rows in delays(db).items()
        # Observations and orders may well include a patient's earlier history.
        if name.startswith("lab_result")
    ]
    unclosed, total = db.sql("SELECT count(abandoned_at), count(*) FROM visits").fetchall()[0]
    facts["past_unclosed"] = [share("emg_visit", unclosed, total, "never closed")]
    look_at(db, datetime(1900, 1, 1, tzinfo=UTC), stretch.until)
    return facts | {"past_feeds": _gaps(db), "history": _staleness(db, as_of)}


def _gaps(db: DuckDBPyConnection) -> list[Fact]:
    """Each feed's thinnest part of the history, against its fuller ones."""
    thinnest = db.execute(
        """WITH parts AS (SELECT visit, arrived_at, ntile($parts) OVER (ORDER BY visit) AS part FROM stays),
        fed AS (SELECT DISTINCT visit, feed FROM stamps WHERE feed <> 'departures'),
        counts AS (
            SELECT feed, min(arrived_at)::DATE AS first_day, count(fed.visit) AS n
            FROM parts CROSS JOIN (SELECT DISTINCT feed FROM fed) LEFT JOIN fed USING (visit, feed)
            GROUP BY feed, part)
        SELECT feed, arg_min(first_day, (n, first_day)), min(n) / quantile_disc(n, 0.8)
        FROM counts GROUP BY feed HAVING quantile_disc(n, 0.8) >= $fewest ORDER BY feed""",
        {"parts": PARTS, "fewest": FEWEST_VISITS},
    ).fetchall()
    return [
        amount(feed, ratio, f"{feed}: for a time from about {day}, {ratio:.0%} of the usual share of visits have any.")
        for feed, day, ratio in thinnest
    ]


def _staleness(db: DuckDBPyConnection, as_of: datetime) -> list[Fact]:
    set_variables(db, as_of=as_of)
    newest = scalar(db, read_sql("snapshots/data_through"))
    if newest is None:
        return []
    days = (as_of - newest.replace(tzinfo=UTC)) / timedelta(days=1)
    return [amount("days behind", days, f"The source's newest row is {days:.1f} days before the as-of.")]
