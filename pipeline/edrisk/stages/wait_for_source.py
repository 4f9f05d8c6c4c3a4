"""Asks a warehouse whether it has finished loading."""

from contextlib import closing, suppress
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path

import duckdb

from edrisk.core.errors import EdriskError, SourceUnavailable
from edrisk.extract.databases.urls import open_database
from edrisk.extract.databases.waiting import Timeouts
from edrisk.extract.protocol import subquery
from edrisk.runtime import clock, engine
from edrisk.settings.connections import resolve
from edrisk.settings.source import is_url
from edrisk.workspace.run import Counts, Run


def wait_for_source(run: Run, site: str) -> Counts:
    """Raise SourceUnavailable unless the site's readiness query, if it has one, says that the load is done."""
    readiness, zone = run.settings.sources[site].readiness, run.settings.timezone_of(site)
    if readiness and not _means_ready(_ask(run, site, subquery(readiness.query)), run.plan.as_of, zone, site):
        raise SourceUnavailable(
            f"The warehouse of {site} is not loaded through {clock.show(run.plan.as_of, zone)}, says its readiness "
            f"query. Run the night again once it is, or raise lag or readiness.deadline under [sources.{site}]."
        )
    return {}


def _ask(run: Run, site: str, query: str) -> object:
    source, base, section = run.settings.sources[site], run.workspace.root, f"sources.{site}"
    sql = f"SELECT * FROM {query} t"
    if is_url(source.location):
        with closing(
            open_database(
                resolve(source.location),
                source.password_env,
                base=base,
                schemas=source.schemas,
                timezone=run.settings.timezone_of(site),
                section=section,
                timeouts=Timeouts(source.query_timeout, source.lock_timeout),
            )
        ) as server:
            batch = next((batch for batch in server.read(sql, [], "the readiness query") if len(batch)), None)
            rows = [] if batch is None else batch.head(2).rows()
    else:
        with engine.connect() as db:
            db.execute("SET file_search_path = ?", [str(base / Path(source.location).expanduser())])
            try:
                rows = db.sql(sql).limit(2).pl().rows()
            except duckdb.IOException:
                # The file that it reads has not arrived.
                rows = []
            except duckdb.Error as error:
                raise EdriskError(f"readiness.query under [{section}] failed ({type(error).__name__}).") from None
    if len(rows) > 1 or (rows and len(rows[0]) != 1):
        raise EdriskError(f"readiness.query under [{section}] must give one row with one column.")
    return rows[0][0] if rows else None


def _means_ready(answer: object, as_of: datetime, zone: str, site: str) -> bool:
    if isinstance(answer, str):
        # SQLite's times and PostgreSQL's decimals arrive as text.
        with suppress(ValueError):
            answer = float(answer) if answer.replace(".", "", 1).isdecimal() else datetime.fromisoformat(answer)
    match answer:
        case None | bool() | int() | float() | Decimal():
            return bool(answer)
        case datetime():
            return (answer if answer.tzinfo else clock.instant(answer, zone)) >= as_of
        case date():
            return clock.instant(datetime.combine(answer, time()), zone) >= as_of
    raise EdriskError(f"readiness.query under [sources.{site}] must give a time, a number, or true or false.")
