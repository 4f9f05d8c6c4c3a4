"""The stage `clean`: turns a site's staged rows into visits, measurements, terms and events."""

import logging

from duckdb import CatalogException, DuckDBPyConnection

from edrisk.clean import site as cleaning
from edrisk.clean.conventions import Conventions
from edrisk.clean.emptiness import why_empty
from edrisk.clean.rules import Rules
from edrisk.core.errors import EdriskError
from edrisk.core.resources import read_sql
from edrisk.core.storage import write_json
from edrisk.runtime.engine import scalar
from edrisk.safety.entries import collect_entries
from edrisk.safety.red_flags import RedFlags
from edrisk.workspace import artifacts
from edrisk.workspace.run import Counts, Run
from edrisk.workspace.upgrade.rule_files import up_to_date

log = logging.getLogger("edrisk")


def clean(run: Run, site: str) -> Counts:
    """Add the clean tables to STAGED, write CONVENTIONS and REJECTS, and return the main tables' row counts.

    Except in a check, it also collects the entries that red flags are judged on. It can be run again after a kill.
    Raises EdriskError for a fault of a whole feed, or if a training has no visit at this site.
    """
    trained = run.card.sites[site].conventions if run.plan.model_version else Conventions()
    with artifacts.STAGED.connect(run, site) as db:
        _back_to_extracted_rows(db)
        rules = Rules.load(run.rules)
        conventions = cleaning.clean(
            db, rules, run.settings.sources[site], run.plan.as_of, trained, run.plan.window_start
        )
        artifacts.STAGED.require_tables(db, "clean")
        present, red_flags = _present_rules(run, rules), RedFlags.load(run.present_rules)
        if not (run.plan.model_version or run.plan.validated_version):
            # A faulty prior is better found now than after the imputation. A night need not import its libraries.
            from edrisk.features.prior_rules import load_prior

            load_prior(run.rules)
        if run.plan.kind == "check":
            db.execute(read_sql("check/labels"))
        else:
            collect_entries(db, red_flags, present, rules, run.settings.sources[site], conventions)
        write_json(artifacts.CONVENTIONS.path(run, site), conventions.model_dump(mode="json"))
        artifacts.REJECTS.write(db.sql("FROM rejects ORDER BY ALL").pl(), run, site)
        counts = {
            table: scalar(db, f"SELECT count(*) FROM {table}")
            for table in ("visits", "measurements", "terms", "events", "rejects")
        }
        if run.plan.kind == "train" and (cause := why_empty(db, run.plan.as_of, run.settings.timezone_of(site))):
            if not counts["visits"]:
                raise EdriskError(f"There is nothing to train on: {site} has no visit to learn from. {cause}")
            log.warning("%s: %s", site, cause)
        left_out = db.sql("SELECT left_out_by, count(*) FROM visits WHERE left_out_at NOTNULL GROUP BY 1 ORDER BY 1")
        return counts | {f"left out as {name}": number for name, number in left_out.fetchall()}


def _present_rules(run: Run, rules: Rules) -> Rules:
    """The rules with the workspace's present vocabulary or, if that is faulty, with the model's brought up to date.

    A vocabulary that is half edited for the next training must not cost tonight its flags.
    """
    try:
        return rules.with_values_of(run.present_rules)
    except EdriskError as error:
        log.warning("%s Until that is corrected in rules/, red flags use the model's vocabulary.", error)
    for name in ("values.toml", "items.toml"):
        (run.present_rules / name).write_bytes(up_to_date(run.rules / name))
    return rules.with_values_of(run.present_rules)


def _back_to_extracted_rows(db: DuckDBPyConnection) -> None:
    """Undo an attempt that was killed after a commit. Cleaning only adds tables, and rows to `rejects`."""
    try:
        db.execute("CREATE TABLE extracted_rejects AS FROM rejects")
    except CatalogException:
        extracted = {*artifacts.STAGED.tables["extract"], "extracted_rejects"}
        tables = db.execute("SELECT table_name FROM duckdb_tables()").fetchall()
        drops = "".join(f'DROP TABLE "{name}";' for (name,) in tables if name not in extracted)
        db.execute(f"BEGIN; {drops} DELETE FROM rejects; INSERT INTO rejects FROM extracted_rejects; COMMIT")
