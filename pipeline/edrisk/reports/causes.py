"""Why a run published nothing, or warned, in a nurse's words, and who must act on it."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from edrisk.gates.suites import shipped_checks
from edrisk.schemas.stage_order import WAIT
from edrisk.workspace.records import Record

ENGINEER, QUALITY_TEAM = "data engineer", "quality team"
_FAILURES = {
    WAIT.name: "The hospital's data was not ready in time",
    "extract": "The hospital's data could not be read",
    "begin": "The run could not start",
}


class Cause(NamedTuple):
    """What went wrong, as a heading, and whose it is to mend."""

    title: str
    owner: str = ENGINEER


def of_check(check: Mapping[str, Any]) -> Cause:
    """What the failure of a check means. A result of release 0.1.0, and a tick's last word, hold only its name."""
    if check.get("title"):
        return Cause(check["title"].removesuffix("."), check["owner"])
    for shipped in (each.meta for suite in shipped_checks().values() for each in suite):
        if shipped.check == check["check"] and shipped.title:
            return Cause(shipped.title, shipped.owner)
    return Cause(f"The data failed the check “{check['check'].replace('_', ' ')}”")


def stops(check: Mapping[str, Any]) -> bool:
    """Whether this result stopped its run."""
    return not check["passed"] and check["severity"] == "critical" and not check["waiver"]


def of_run(record: Record, checks: Iterable[Mapping[str, Any]]) -> list[Cause]:
    """Why a run that has no result ended. There is at least one cause."""
    if found := [of_check(check) for check in checks if stops(check)]:
        return list(dict.fromkeys(found))
    stage = next((step.stage for step in record.steps if step.outcome != "done"), "")
    if record.kind == "train" and record.status == "stopped":
        return [Cause("The new model is not good enough to be used")]
    if record.status == "done" or (record.message or "").startswith("The run was interrupted"):
        return [Cause("The run was cut off before it had finished")]
    if record.kind != "train" and not record.model_version:
        return [Cause("No approved model could be used")]
    return [Cause(_FAILURES.get(stage, "The run met a technical fault"))]


def owners(causes: Iterable[Cause]) -> list[str]:
    """Who must act on a stop. It always takes the data engineer to start the run again."""
    return list(dict.fromkeys([*(cause.owner for cause in causes), ENGINEER]))
