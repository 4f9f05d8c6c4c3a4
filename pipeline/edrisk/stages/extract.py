"""The stage `extract`: copies a site's source rows into the run's own DuckDB database."""

from contextlib import suppress

from edrisk.core.errors import EdriskError
from edrisk.extract.scope import Scope, Window
from edrisk.extract.staging import stage_source
from edrisk.workspace import artifacts
from edrisk.workspace.run import Counts, Run
from edrisk.workspace.versions import promotions
from edrisk.workspace.versions.card import read_card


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
        had=_former_layouts(run, site),
        into=artifacts.STAGED.hold_in_memory(run, site) if is_small_and_local else None,
    )
    with artifacts.STAGED.connect(run, site) as db:
        artifacts.STAGED.require_tables(db, "extract")
    return counts


def _former_layouts(run: Run, site: str) -> list[str]:
    """What the site had when its model was trained. A new model must not quietly do without a lost table either."""
    if run.plan.model_version:
        return run.card.sites[site].conventions.layouts
    # Training anew is the remedy for a damaged model, so that must not stop it.
    with suppress(EdriskError):
        for version in promotions.in_service(run.workspace)[-1:]:
            own = read_card(run.workspace, version).sites.get(site)
            if own and not promotions.is_foreign(run.workspace, version):
                return own.conventions.layouts
    return []
