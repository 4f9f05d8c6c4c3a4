"""The order of the stages, declared once. The CLI and the DAGs both run this, and importing it is cheap."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Stage:
    """`function` takes the run, and the site too where the stage runs once per site."""

    name: str
    function: str
    is_per_site: bool = False


_EXTRACT = Stage("extract", "edrisk.stages.prepare:extract", is_per_site=True)
_CLEAN = Stage("clean", "edrisk.stages.prepare:clean", is_per_site=True)

# Under Airflow, a sensor repeats this before a night's first stage.
WAIT = Stage("wait_for_source", "edrisk.scheduling.readiness:require_ready", is_per_site=True)
_LANDMARKS = Stage("landmarks", "edrisk.stages.prepare:landmark_snapshots", is_per_site=True)

CHECK = (_EXTRACT, _CLEAN, _LANDMARKS)

TRAIN = (
    _EXTRACT,
    _CLEAN,
    Stage("gate_extraction", "edrisk.gates.history:extraction", is_per_site=True),
    _LANDMARKS,
    Stage("snapshots", "edrisk.stages.periods:snapshots"),
    Stage("gate_snapshots", "edrisk.gates.history:snapshots"),
    Stage("impute", "edrisk.stages.learn:impute"),
    Stage("gate_imputation", "edrisk.gates.history:imputation"),
    Stage("diagnoses", "edrisk.stages.learn:diagnoses"),
    Stage("gate_diagnoses", "edrisk.gates.history:diagnoses"),
    Stage("undersample", "edrisk.stages.learn:undersample"),
    Stage("gate_undersampling", "edrisk.gates.history:undersampling"),
    Stage("fit", "edrisk.stages.learn:fit"),
    Stage("evaluate", "edrisk.stages.evaluate:evaluate"),
    Stage("refit", "edrisk.stages.release:refit"),
    Stage("gate_scoring", "edrisk.gates.history:scoring"),
    Stage("store", "edrisk.stages.release:store"),
    Stage("promote", "edrisk.stages.release:promote"),
)

# These use nothing that an earlier night leaves, so they can run while that night is still being scored.
INDEPENDENT = (_EXTRACT, _CLEAN)

# A night is one run per site, so that one site's fault stops that site only.
NIGHT = (
    _EXTRACT,
    _CLEAN,
    Stage("gate_extraction", "edrisk.gates.night:extraction", is_per_site=True),
    Stage("snapshots", "edrisk.stages.prepare:night_snapshots", is_per_site=True),
    Stage("gate_snapshots", "edrisk.gates.night:snapshots", is_per_site=True),
    Stage("transform", "edrisk.stages.score:transform", is_per_site=True),
    Stage("gate_imputation", "edrisk.gates.night:imputation", is_per_site=True),
    Stage("gate_diagnoses", "edrisk.gates.night:diagnoses", is_per_site=True),
    Stage("score", "edrisk.stages.score:score", is_per_site=True),
    Stage("gate_scoring", "edrisk.gates.night:scoring", is_per_site=True),
    Stage("shadow", "edrisk.stages.shadow:shadow", is_per_site=True),
    Stage("publish", "edrisk.stages.publish:publish", is_per_site=True),
)
