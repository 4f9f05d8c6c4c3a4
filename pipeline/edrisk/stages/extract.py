"""The stage `extract`: copies a site's source rows into the run's own DuckDB database."""

from edrisk.extract.scope import Scope, Window
from edrisk.extract.staging import stage_source
from edrisk.workspace import artifacts
from edrisk.workspace.run import Counts, Run


def extract(run: Run, site: str) -> Counts:
    """Stage the site's rows up to the as-of: its whole history, or for a night what the window's visits need."""
    source, window = run.settings.sources[site], None
    if start := run.plan.window_start:
        window = Window.since(start, source, run.card.sites[site].conventions.longest_stay)
    # Writing a file, and opening it for each stage, would take a tenth of a night. Airflow's tasks share nothing else.
    is_small_and_local = window and not run.plan.dag_run
    counts = stage_source(
        source,
        Scope(run.plan.as_of, window),
        artifacts.STAGED.path(run, site),
        site=site,
        base=run.workspace.root,
        timezone=run.settings.timezone_of(site),
        into=artifacts.STAGED.hold_in_memory(run, site) if is_small_and_local else None,
    )
    with artifacts.STAGED.connect(run, site) as db:
        artifacts.STAGED.require_tables(db, "extract")
    return counts
