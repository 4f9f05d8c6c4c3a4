"""A model's patient groups: for whom its risks were too high or too low, and who got its alerts."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from edrisk.core.small_counts import FEWEST_SHOWN, merge_groups

# With many patients, even an error that no nurse would notice is more than chance.
_SMALLEST_ERROR = math.log(1.1)
_TAIL = 0.025
_UNKNOWN = "not recorded"
_SEXES = {"F": "women and girls", "M": "men and boys", _UNKNOWN: "patients of unrecorded sex"}
# The ages that each band runs from and to. Those of unknown age come first, so that they never join the oldest.
_AGES = {
    _UNKNOWN: (None, None),
    "under 18": (None, 17),
    "18 to 44": (18, 44),
    "45 to 64": (45, 64),
    "65 to 79": (65, 79),
    "80 and over": (80, None),
}

Verdict = Literal["too high", "too low", "no clear error", "too few events to tell"]


@dataclass(frozen=True)
class Level:
    """Whether a group's risks came true. A row that stands for several groups has rates and no verdict."""

    column: str
    who: str
    verdict: Verdict | None
    # None where under ten patients had an event.
    figures: Mapping[str, Sequence[float | None]] | None
    predicted: float | None = None
    observed: float | None = None


@dataclass(frozen=True)
class Share:
    """A row of merged groups, with their part of the replay. A count that may not be shown is None."""

    column: str
    who: str
    n_visits: int | None
    n_events: int | None
    n_caught: int | None
    n_alerts: int | None
    n_true: int | None


def levels(evidence: Mapping[str, Any]) -> list[Level]:
    """Everyone, then each sex, age, site and landmark, from the test period's scores at the landmarks."""
    test, subgroups = evidence["periods"][-1], evidence["subgroups"]
    sites, scores_a_case = subgroups["site"], max(test["n_followed"] / max(test["n_cases"], 1), 1)
    figures = evidence["models"][0]["figures"] if test["n_cases"] >= FEWEST_SHOWN else None
    columns = {
        "all": [test | {"name": "all", "mean_risk": _mean_risk(sites), "figures": figures}],
        "sex": subgroups["sex"],
        "age": sorted(subgroups["age"], key=lambda group: list(_AGES).index(group["name"])),
        "site": sites if len(sites) > 1 else [],
    }
    return [level for column, groups in columns.items() for level in _levels_of(column, groups, scores_a_case)] + [
        Level("landmark", _who("landmark", [each["name"]]), _verdict(each, 1), each["figures"])
        for each in subgroups["landmark"]
    ]


def _levels_of(column: str, groups: Sequence[Mapping[str, Any]], scores_a_case: float) -> Iterator[Level]:
    """Each group has a verdict. Only merged rows have rates, or else one sex's rate would give away the other's."""
    by_name = {group["name"]: group for group in groups}
    counts = {name: (group["n_patients"], group["n_cases"]) for name, group in by_name.items()}
    for row in merge_groups(counts, ordered=column == "age"):
        members = [by_name[name] for name in row.names]
        observed = sum(each["n_followed"] for each in members) / sum(each["n_snapshots"] for each in members)
        rates = () if None in row.counts else (_mean_risk(members), observed)
        for each in members:
            verdict, own_rates = _verdict(each, scores_a_case), rates if len(members) == 1 else ()
            yield Level(column, _who(column, [each["name"]]), verdict, each["figures"], *own_rates)
        if rates and 1 < len(members) < len(groups):
            yield Level(column, f"{_who(column, row.names)} together", None, None, *rates)


def _mean_risk(groups: Sequence[Mapping[str, Any]]) -> float | None:
    """None is stored for a handful of patients, who hardly move the mean."""
    known = [(each["mean_risk"], each["n_snapshots"]) for each in groups if each["mean_risk"] is not None]
    return sum(risk * n for risk, n in known) / sum(n for _, n in known) if known else None


def _verdict(group: Mapping[str, Any], scores_a_case: float) -> Verdict:
    if group["figures"] and None not in (intercept := group["figures"]["intercept"]):
        value, low, high = intercept
        if low <= 0 <= high or abs(value) < _SMALLEST_ERROR:
            return "no clear error"
        return "too high" if value < 0 else "too low"
    if group["figures"] or group["mean_risk"] is None:
        return "too few events to tell"
    # Too few to resample. But 2 events where 30 were predicted, or 8 where 1 was, are no chance.
    expected, found = group["mean_risk"] * group["n_snapshots"] / scores_a_case, group["n_cases"]
    chances = [math.exp(-expected) * expected**n / math.factorial(n) for n in range(found + 1)]
    if sum(chances) < _TAIL:
        return "too high"
    return "too low" if found > 1 and 1 - sum(chances[:-1]) < _TAIL else "too few events to tell"


def shares(groups: Mapping[str, Sequence[Mapping[str, Any]]]) -> list[Share]:
    """The replay's counts by sex, age and site, merged until none is small. A column left with one row is left out."""
    found = []
    for column, order in {"sex": list(_SEXES), "age": list(_AGES), "site": []}.items():
        stored = {group["name"]: group for group in groups.get(column, ())}
        events = {
            name: [stored[name][count] for count in ("n_visits", "n_events", "n_caught")]
            for name in order or stored
            if name in stored
        }
        # Sums of safe rows are safe, so merging further for the alerts' sake keeps the events so.
        first = {row.names[0]: row.names for row in merge_groups(events, ordered=column == "age")}
        alerts = {
            key: [sum(stored[name][count] for name in names) for count in ("n_labelled", "n_true")]
            for key, names in first.items()
        }
        second = merge_groups(alerts, ordered=column == "age")
        members = [[name for key in row.names for name in first[key]] for row in second]
        summed = {
            _who(column, names): [sum(each) for each in zip(*(events[name] for name in names), strict=True)]
            for names in members
        }
        rows = zip(merge_groups(summed, ordered=True), second, strict=True) if len(second) > 1 else ()
        found += [Share(column, row.names[0], *row.counts, *alerted.counts) for row, alerted in rows]
    return found


def _who(column: str, names: Sequence[str]) -> str:
    """The groups as they would stand after "too high for"."""
    if column == "sex":
        return ", with ".join(_SEXES[name] for name in names)
    if column == "age":
        return _ages(names)
    if column == "site":
        return f"the site{'s' * (len(names) > 1)} {', '.join(f'“{name}”' for name in names)}"
    (name,) = names
    moments = {"all": "all patients together", "departure": "at departure", "any hour": "at any hour of the stay"}
    return moments.get(name, f"{name} after arrival")


def _ages(names: Sequence[str]) -> str:
    known = [_AGES[name] for name in names if name != _UNKNOWN]
    if not known:
        return "patients of unrecorded age"
    youngest, oldest = known[0][0], known[-1][1]
    span = (
        f"{youngest} to {oldest}"
        if youngest and oldest
        else f"under {oldest + 1}"
        if oldest
        else f"{youngest or 0} and over"
    )
    return f"ages {span}" + (", with unrecorded ages" if _UNKNOWN in names else "")
