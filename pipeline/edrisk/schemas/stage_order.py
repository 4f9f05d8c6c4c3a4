"""The order of the stages, declared once. The CLI and the DAGs both run this, and importing it is cheap."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name


@dataclass(frozen=True)
class Stage:
    """A step of a run. Its `function`, "module:name", takes the run, and a site if `is_per_site`. It returns counts."""

    name: str
    function: str
    is_per_site: bool = False

    def load(self) -> Callable[..., dict[str, int]]:
        """Import the stage. It is named in text so that Airflow can draw the DAG without edrisk's libraries."""
        return resolve_name(self.function)


def _own_file(name: str, *, is_per_site: bool = False) -> Stage:
    return Stage(name, f"edrisk.stages.{name}:{name}", is_per_site)


def _training_gate(name: str, *, is_per_site: bool = False) -> Stage:
    return Stage(f"gate_{name}", f"edrisk.stages.training_gates:{name}", is_per_site)


def _night_gate(name: str) -> Stage:
    return Stage(f"gate_{name}", f"edrisk.stages.night_gates:{name}", is_per_site=True)


_EXTRACT, _CLEAN, _LANDMARKS = (_own_file(name, is_per_site=True) for name in ("extract", "clean", "landmarks"))
# Under Airflow, a sensor repeats this before a night's first stage.
WAIT = _own_file("wait_for_source", is_per_site=True)
PROMOTE, PUBLISH = _own_file("promote"), _own_file("publish", is_per_site=True)

CHECK = (_EXTRACT, _CLEAN, _LANDMARKS)

TRAIN = (
    _EXTRACT,
    _CLEAN,
    _training_gate("extraction", is_per_site=True),
    _LANDMARKS,
    _own_file("snapshots"),
    _training_gate("snapshots"),
    _own_file("impute"),
    _training_gate("imputation"),
    _own_file("diagnoses"),
    _training_gate("diagnoses"),
    _own_file("undersample"),
    _training_gate("undersampling"),
    _own_file("fit"),
    _own_file("evaluate"),
    _own_file("refit"),
    _training_gate("scoring"),
    _own_file("store"),
    PROMOTE,
)

# A validation is a training of one site that takes its models ready fitted.
VALIDATE = (
    *TRAIN[: TRAIN.index(_LANDMARKS) + 1],
    Stage("snapshots", "edrisk.stages.snapshots:unseen_snapshots"),
    _training_gate("snapshots"),
    *map(_own_file, ("adapt", "evaluate", "store")),
    PROMOTE,
)

# These use nothing that an earlier night leaves, so they can run while that night is still being scored.
INDEPENDENT = (_EXTRACT, _CLEAN)

# A night is one run per site, so that one site's fault stops that site only.
NIGHT = (
    _EXTRACT,
    _CLEAN,
    _night_gate("extraction"),
    Stage("snapshots", "edrisk.stages.snapshots:night_snapshots", is_per_site=True),
    _night_gate("snapshots"),
    _own_file("transform", is_per_site=True),
    _night_gate("imputation"),
    _night_gate("diagnoses"),
    _own_file("score", is_per_site=True),
    _night_gate("scoring"),
    _own_file("shadow", is_per_site=True),
    PUBLISH,
)
