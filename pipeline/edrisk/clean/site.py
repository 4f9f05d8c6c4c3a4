"""Cleans one site's staged rows in place."""

from datetime import datetime

from duckdb import DuckDBPyConnection

from edrisk.clean.conventions import Conventions
from edrisk.clean.measurements import clean_measurements
from edrisk.clean.records import clean_records
from edrisk.clean.rules import Rules
from edrisk.clean.visits import SHORTEST_STAY_LIMIT, abandon_unclosed, clean_visits, leave_out, stay_limit
from edrisk.runtime.engine import column, set_variables
from edrisk.settings.config import Site


def clean(
    db: DuckDBPyConnection,
    rules: Rules,
    site: Site,
    as_of: datetime,
    conventions: Conventions,
    window_start: datetime | None = None,
) -> Conventions:
    """Add the clean tables, holding nothing from after the as-of. Return `conventions`, completed from these rows.

    With a night's `window_start`, visits whose own times are faulty are placed by their other rows.
    """
    longest_stay = site.longest_stay or conventions.longest_stay
    set_variables(db, as_of=as_of, window_start=window_start, longest_stay=longest_stay or SHORTEST_STAY_LIMIT)
    # A file is then flushed twice, and not after every statement.
    db.begin()
    clean_visits(db, site)
    longest_stay = longest_stay or stay_limit(db)
    abandon_unclosed(db, longest_stay)
    found = clean_measurements(db, rules, site, conventions)
    clean_records(db, rules)
    leave_out(db, site.leave_out)
    db.commit()
    layouts = column(db.sql("SELECT DISTINCT layout FROM layouts ORDER BY layout")).to_list()
    return found.model_copy(update={"longest_stay": longest_stay, "layouts": layouts})
