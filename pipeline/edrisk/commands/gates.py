"""edrisk gates."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from edrisk.core.errors import EdriskError, GateStop
from edrisk.runner import cleanup
from edrisk.runner.begin import begin_history, begin_night, model_for
from edrisk.runner.execute import execute
from edrisk.runtime import clock
from edrisk.schemas.stage_order import NIGHT, TRAIN, Stage
from edrisk.settings.model_names import require_available
from edrisk.workspace import artifacts
from edrisk.workspace.folder import Workspace, keep_files_private
from edrisk.workspace.run import Run, require_sites


def gates(
    folder: Path, out: Path, as_of: str | None, sites: Sequence[str], through: str, *, is_training: bool = False
) -> None:
    """Take a night or a training through its gates, and write their suites, frames and results to `out`.

    Nothing is published or recorded. A failed gate does not end the trial, and its GateStop is raised at the end.
    """
    workspace = Workspace(folder)
    settings = workspace.settings()
    moment, stages = clock.resolve_as_of(as_of, settings), _up_to(through, TRAIN if is_training else NIGHT)
    require_sites(settings, sites)
    if is_training and sites:
        raise EdriskError("A training takes every site. Leave out --site.")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise EdriskError(f"{out} exists already. Name a new or empty folder.")
    nights = [] if is_training else list(sites or settings.sources)
    # A run that is refused as it begins would be recorded as failed.
    if is_training:
        require_available(settings.training.models, "training.models in edrisk.toml")
    for site in nights:
        model_for(workspace, settings, site, moment)
    keep_files_private()
    out.mkdir(parents=True, exist_ok=True)
    stops = _try(stages, begin_history(workspace, moment), out) if is_training else []
    for site in nights:
        stops += _try(stages, begin_night(workspace, site, moment), out)
    print(f"Wrote each suite and its frame to {out}. They hold patients' rows. Nothing was published.")
    if stops:
        raise GateStop("\n".join(stops))


def _up_to(gate: str, stages: Sequence[Stage]) -> Sequence[Stage]:
    ends = {stage.name.removeprefix("gate_"): n for n, stage in enumerate(stages, 1) if stage.name.startswith("gate_")}
    if gate not in ends:
        raise EdriskError(f"--through {gate[:100]!r} is no gate of this run. Its gates are {', '.join(ends)}.")
    return stages[: ends[gate]]


def _try(stages: Sequence[Stage], run: Run, out: Path) -> list[str]:
    """The messages of the gates that would have stopped the run."""
    run.trial_folder.mkdir()
    stops = []
    try:
        for stage in stages:
            for site in run.plan.sites if stage.is_per_site else [None]:
                try:
                    execute(stage, run, site)
                except GateStop as stop:
                    stops.append(str(stop))
    except EdriskError as error:
        if not stops:
            raise
        # The rows that a gate would have stopped are the likely cause.
        stops.append(f"The stages after it could not be tried. {error}")
    finally:
        try:
            shutil.copytree(run.trial_folder, out, dirs_exist_ok=True)
            if results := artifacts.VALIDATIONS.all_kept_in(run.draft):
                shutil.copytree(results[0].parent, out / results[0].parent.name, dirs_exist_ok=True)
        finally:
            cleanup.end(run)
    return stops
