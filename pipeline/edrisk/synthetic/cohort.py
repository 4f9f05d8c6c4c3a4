"""Who comes, how sick they are and what becomes of them. Times are minutes since arrival."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from edrisk.synthetic import catalogue
from edrisk.synthetic.arrivals import DAY, HOUR, RHYTHM_SLACK, even_arrivals

EVENT_SHARE = 1_085 / 19_044
# The correlation of severity with what decides an event. The rest is noise, which caps every model's AUROC.
_PREDICTABILITY = 0.77
_RETURN_SHARE = 0.2
_LONGEST_STAY = 5 * DAY
# Four visits that are always present on the last night: how long ago they came at the most, and their severity.
_LAST_NIGHT_ARRIVALS = np.array([-14, -10, -6, -3]) * HOUR
_LAST_NIGHT_SEVERITY = np.array([1.5, 0.2, 2.3, -0.3])


@dataclass(frozen=True)
class Cohort:
    """The simulated visits. Every array has one value per visit."""

    even_arrival: np.ndarray
    patient: np.ndarray  # the index of the patient's first visit
    age: np.ndarray
    is_male: np.ndarray
    chronic: dict[str, np.ndarray]
    severity: np.ndarray  # standard normal, and never written out
    organs: dict[str, tuple[float, np.ndarray]]  # how far each follows severity, and its own part
    stay: np.ndarray
    rescue: np.ndarray  # infinite when there is none
    death: np.ndarray  # likewise

    def __len__(self) -> int:
        return len(self.stay)

    @cached_property
    def event(self) -> np.ndarray:
        """The minute of each visit's rescue or death, whichever is first. Infinite where there is neither."""
        return np.minimum(self.rescue, self.death)

    @cached_property
    def care(self) -> np.ndarray:
        """For how long the department measures and treats the patient."""
        return np.minimum(self.stay, self.death)

    @cached_property
    def propensity(self) -> dict[str, np.ndarray]:
        """How much each visit attracts the diagnoses, complaints and drugs of a driver."""
        return {
            **{name: np.exp(1.1 * self.organ(name).clip(max=3)) for name in self.organs},
            **{name: has.astype(float) for name, has in self.chronic.items()},
            "any": np.ones(len(self)),
            "minor": np.exp(-0.6 * self.severity),
            "critical": np.exp(1.2 * self.severity.clip(max=3)),
            "female": (~self.is_male & (self.age < 50)).astype(float),
            "male": self.is_male.astype(float),
        }

    def organ(self, name: str) -> np.ndarray:
        """An organ's derangement on arrival, about standard normal."""
        weight, own = self.organs[name]
        return weight * self.severity + own

    def drift(self, visit: np.ndarray, minute: np.ndarray) -> np.ndarray:
        """The change in severity since arrival: treatment helps, but the hours around an event are worse."""
        to_event = self.event[visit] - minute
        crisis = np.where(to_event > 0, 1.3, 2.0) * np.exp(-np.abs(to_event) / np.where(to_event > 0, 3, 12) / HOUR)
        return crisis + 0.4 * np.expm1(-minute / (12 * HOUR))


def simulate(visits: int, days: int, rng: np.random.Generator) -> Cohort:
    """So many visits over the `days` before the last night, of which EVENT_SHARE have had an event by then."""
    arrival = even_arrivals(visits, days, rng)
    present = visits - np.array([8, 6, 4, 2])
    arrival[present] = np.maximum(arrival[present], _LAST_NIGHT_ARRIVALS)

    previous = _previous_visits(visits, days, rng)
    person = _first_visits(previous)
    first_age = (15.6 + 82 * rng.beta(1.35, 2.65, visits))[person]
    is_male = (rng.random(visits) < 0.529)[person]
    frailty = rng.standard_normal(visits)[person]
    chronic = _chronic_illness(_standard(first_age), frailty, person, rng)
    severity = _standard(
        0.44 * _standard(first_age) + 0.2 * _standard(is_male) + 0.2 * frailty + 0.84 * rng.standard_normal(visits)
    )
    severity[present] = _LAST_NIGHT_SEVERITY

    stay = np.exp(rng.normal(np.log(9 * HOUR) + 0.3 * severity, 0.9)).clip(HOUR, _LONGEST_STAY).round()
    event = _event_times(stay, rng)
    stay[present] = stay[present].clip(min=30 * HOUR)
    event[present] = stay[present]
    is_case = _cases(severity, arrival + event <= 0, rng)
    stay, rescue, death = _outcomes(stay, np.where(is_case, event, np.inf), rng)

    # Whoever would return dead, or before leaving, becomes a new patient instead.
    free_at = np.where(np.isfinite(death), np.inf, arrival + np.maximum(stay, np.nan_to_num(rescue, posinf=0)))
    previous = np.where(free_at[previous] + RHYTHM_SLACK < arrival, previous, np.arange(visits))
    return Cohort(
        even_arrival=arrival,
        patient=_first_visits(previous),
        age=(first_age + (arrival - arrival[person]) / (365.25 * DAY)).astype(np.int64),
        is_male=is_male,
        chronic=chronic,
        severity=severity,
        organs=_organs(chronic, visits, rng),
        stay=stay,
        rescue=rescue,
        death=death,
    )


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)


def _previous_visits(visits: int, days: int, rng: np.random.Generator) -> np.ndarray:
    """Each visit's predecessor, or itself. No visit has two successors."""
    previous = np.arange(visits)
    earlier = previous - np.ceil(rng.lognormal(np.log(30), 1.5, visits) * visits / days).astype(np.int64)
    returns = np.flatnonzero((rng.random(visits) < _RETURN_SHARE) & (earlier >= 0))
    taken, first = np.unique(earlier[returns], return_index=True)
    previous[returns[first]] = taken
    return previous


def _first_visits(previous: np.ndarray) -> np.ndarray:
    while not np.array_equal(further := previous[previous], previous):
        previous = further
    return previous


def _chronic_illness(
    age: np.ndarray, frailty: np.ndarray, person: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    illness = {}
    for name, share, by_age, by_frailty in catalogue.read("chronic").iter_rows():
        own = np.sqrt(1 - by_age**2 - by_frailty**2) * rng.standard_normal(len(age))[person]
        illness[name] = by_age * age + by_frailty * frailty + own > ndtri(1 - share)
    return illness


def _organs(
    chronic: dict[str, np.ndarray], visits: int, rng: np.random.Generator
) -> dict[str, tuple[float, np.ndarray]]:
    organs = {}
    for name, weight, illness in catalogue.read("organs").iter_rows():
        own = _standard(rng.standard_normal(visits) + (1.5 * chronic[illness] if illness else 0))
        organs[name] = (weight, (np.sqrt(1 - weight**2) * own).astype(np.float32))
    return organs


def _event_times(stay: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """When each visit's event would come: at arrival, on the ward, or during the stay."""
    place = rng.random(len(stay))
    on_ward = stay + rng.integers(2 * HOUR, 48 * HOUR, len(stay))
    return np.select([place < 0.04, place < 0.16], [0, on_ward], (stay * rng.uniform(0.2, 1, len(stay))).round())


def _cases(severity: np.ndarray, is_due: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Which visits have an event: the highest in severity plus noise, until those due make EVENT_SHARE of all."""
    danger = _PREDICTABILITY * severity + np.sqrt(1 - _PREDICTABILITY**2) * rng.standard_normal(len(severity))
    return danger >= np.sort(danger[is_due])[-round(EVENT_SHARE * len(severity))]


def _outcomes(
    stay: np.ndarray, event: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The stay as an event changes it, and the times of rescue and death."""
    fate = rng.random(len(stay))
    is_rescued = (fate < 0.88) | (event == 0)
    rescue = np.where(is_rescued, event, np.inf)
    death = np.select([~is_rescued, fate < 0.35], [event, event + rng.integers(25, 3 * HOUR, len(stay))], np.inf)
    leaves = np.where(
        np.isfinite(death), death + rng.integers(35, 90, len(stay)), event + rng.integers(HOUR, 14 * HOUR, len(stay))
    )
    return np.where(event <= stay, leaves, stay).clip(min=HOUR), rescue, death
