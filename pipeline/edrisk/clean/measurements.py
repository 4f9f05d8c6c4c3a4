"""Lab results and observations, read as numbers in standard units or as categories.

Each distinct spelling of an item, unit and value is interpreted once, and joined back to the rows in SQL.
"""

from duckdb import DuckDBPyConnection

from edrisk.clean.conventions import Conventions
from edrisk.clean.meanings import interpret
from edrisk.clean.rules import Rules
from edrisk.clean.urine_sediments import set_sediments_apart
from edrisk.clean.urine_strips import set_urine_apart
from edrisk.core.errors import EdriskError
from edrisk.core.resources import read_sql
from edrisk.runtime.engine import lookups
from edrisk.settings.config import Site

MAX_ITEM_NAMES = 100_000


def clean_measurements(db: DuckDBPyConnection, rules: Rules, site: Site, usual: Conventions) -> Conventions:
    """Create `measurements` and `items`, and return the decimal marks and urine's labels that they were read with."""
    db.execute(read_sql("clean/readings"))
    spellings = db.sql(
        """SELECT source_table, label, specimen, unit, text, count(*) AS n_rows
        FROM readings WHERE fault IS NULL AND known_at NOTNULL GROUP BY ALL"""
    ).pl()
    if (names := spellings["label"].n_unique()) > MAX_ITEM_NAMES:
        raise EdriskError(
            f"lab_result and emg_observation have {names:,} distinct item names; the limit is {MAX_ITEM_NAMES:,}. "
            "Check that the item column holds the test's name and not an id."
        )
    meanings, marks = interpret(spellings, rules, site, usual.decimal_marks)
    meanings, strips = set_urine_apart(meanings, rules.items, usual.urine_strips)
    meanings, sediments = set_sediments_apart(meanings, usual.urine_sediments)
    lookups(db, meanings=meanings)
    db.execute(read_sql("clean/measurements"))
    return Conventions(decimal_marks=marks, urine_strips=strips, urine_sediments=sediments)
