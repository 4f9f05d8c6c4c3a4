"""Extract, clean and snapshots: the stages that each site goes through by itself."""

import logging
from collections.abc import Iterable

import polars as pl
from duckdb import DuckDBPyConnection

from edrisk import engine
from edrisk.clean import site as cleaning
from edrisk.clean.emptiness import why_empty
from edrisk.clean.habits import Habits
from edrisk.clean.rules import Rules
from edrisk.engine import scalar
from edrisk.errors import EdriskError
from edrisk.extract.scope import Scope, Window
from edrisk.extract.staging import stage_source
from edrisk.run import Counts, Run
from edrisk.safety.entries import collect_entries
from edrisk.safety.red_flags import RedFlags
from edrisk.settings.config import DEPARTURE
from edrisk.snapshots import build
from edrisk.snapshots.frames import Snapshots
from edrisk.storage import read_json, write_json
from edrisk.upgrade.rule_files import up_to_date

log = logging.getLogger("edrisk")


def extract(run: Run, site: str) -> Counts:
    source, window = run.settings.sources[site], None
    if start := run.plan.window_start:
        longest_stay = source.longest_stay or run.card.sites[site].habits.longest_stay
        assert longest_stay
        window = Window(start, open_since=start - longest_stay)
    run.site_folder(site).mkdir(parents=True, exist_ok=True)
    return stage_source(
        source,
        Scope(run.plan.as_of, window),
        run.database(site),
        site=site,
        base=run.workspace.root,
        timezone=run.settings.timezone_of(site),
    )


def clean(run: Run, site: str) -> Counts:
    usual = run.card.sites[site].habits if run.plan.model_version else Habits()
    with engine.connect(run.database(site)) as db:
        _back_to_extracted_rows(db)
        rules = Rules.load(run.rules)
        habits = cleaning.clean(db, rules, run.settings.sources[site], run.plan.as_of, usual, run.plan.window_start)
        present, red_flags = _present_rules(run, rules), RedFlags.load(run.present_rules)
        if run.plan.kind != "check":
            collect_entries(db, red_flags, present, rules, run.settings.sources[site], habits.decimal_marks)
        write_json(run.site_folder(site) / "habits.json", habits.model_dump(mode="json"))
        db.sql("FROM rejects ORDER BY ALL").pl().write_parquet(run.draft / f"rejects.{site}.parquet")
        counts = {
            table: scalar(db, f"SELECT count(*) FROM {table}")
            for table in ("visits", "measurements", "terms", "events", "rejects")
        }
        if run.plan.kind == "train" and (cause := why_empty(db, run.plan.as_of, run.settings.timezone_of(site))):
            if not counts["visits"]:
                raise EdriskError(f"There are too few events to train: {site} has no visit to learn from. {cause}")
            log.warning("%s: %s", site, cause)
        left_out = db.sql("SELECT left_out_by, count(*) FROM visits WHERE left_out_at NOTNULL GROUP BY 1 ORDER BY 1")
        return counts | {f"left out as {name}": number for name, number in left_out.fetchall()}


def _present_rules(run: Run, rules: Rules) -> Rules:
    """A vocabulary that is half edited for the next training must not cost tonight its flags."""
    try:
        return rules.with_values_of(run.present_rules)
    except EdriskError as error:
        log.warning("%s Until that is corrected in rules/, red flags use the model's vocabulary.", error)
    for name in ("values.toml", "items.toml"):
        (run.present_rules / name).write_bytes(up_to_date(run.rules / name))
    return rules.with_values_of(run.present_rules)


def _back_to_extracted_rows(db: DuckDBPyConnection) -> None:
    """Undo an attempt that was killed after its commit. Cleaning only adds tables, and rows to `rejects`."""
    db.execute(
        """CREATE TABLE IF NOT EXISTS extracted_rejects AS FROM rejects;
        CREATE TABLE IF NOT EXISTS extracted_tables AS SELECT table_name FROM duckdb_tables()
            UNION SELECT 'extracted_tables'"""
    )
    if added := db.sql("SELECT table_name FROM duckdb_tables() EXCEPT FROM extracted_tables").fetchall():
        drops = "".join(f'DROP TABLE "{name}";' for (name,) in added)
        db.execute(f"BEGIN; {drops} DELETE FROM rejects; INSERT INTO rejects FROM extracted_rejects; COMMIT")


def read_habits(run: Run, site: str) -> Habits:
    return Habits.model_validate(read_json(run.site_folder(site) / "habits.json"))


def landmark_snapshots(run: Run, site: str) -> Counts:
    """Only their rows: the values are built once it is known which snapshots there is room for."""
    landmarks = run.settings.training.landmarks
    with engine.connect(run.database(site)) as db:
        follows_patients = run.settings.sources[site].records_events_after_departure
        if follows_patients is None:
            follows_patients = build.records_events_after_departure(db)
        if DEPARTURE in landmarks and not follows_patients:
            log.warning("%s records no events after departure, so the departure landmark is not used there.", site)
            landmarks = tuple(name for name in landmarks if name != DEPARTURE)
        build.choose_landmarks(db, run.plan.as_of, landmarks, run.settings.outcome)
        snapshots = Snapshots.of_rows(build.rows_at_moments(db, site))
        dropped = db.sql("SELECT dropped_for, count(*) FROM candidates WHERE dropped_for NOTNULL GROUP BY 1 ORDER BY 1")
        counts = {f"dropped ({reason})": number for reason, number in dropped.fetchall()}
    snapshots.save(run.site_folder(site) / "landmarks")
    return {"snapshots": len(snapshots), "with an event": int(snapshots.labels.sum())} | counts


def landmarks_of(run: Run, sites: Iterable[str]) -> Snapshots:
    """Without values or terms."""
    return Snapshots.pool([Snapshots.load(run.site_folder(site) / "landmarks") for site in sorted(sites)])


def with_values(run: Run, landmarks: Snapshots) -> Snapshots:
    """Build some of `landmarks_of`, taken in their order."""
    built = []
    for site in sorted(landmarks.rows["site"].unique()) or run.plan.sites:
        with engine.connect(run.database(site)) as db:
            build.choose_rows(db, landmarks.rows.filter(site=site))
            built.append(build.at_moments(db, site))
    return Snapshots.pool(built)


def night_snapshots(run: Run, site: str) -> Counts:
    assert run.plan.window_start
    with engine.connect(run.database(site)) as db:
        snapshots = build.at_night(db, site, run.plan.as_of, run.plan.window_start)
        statuses: pl.DataFrame = db.sql("SELECT status, count(*) FROM roster GROUP BY 1 ORDER BY 1").pl()
    snapshots.save(run.draft / "snapshots")
    return dict(statuses.rows())
