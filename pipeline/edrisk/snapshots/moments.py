"""The times since arrival that a training's landmarks stand for."""

from collections.abc import Iterable
from datetime import timedelta

from edrisk.settings.base import parse_duration
from edrisk.settings.config import ANY_HOUR, DEPARTURE

# A moment resembles a landmark when its time since arrival is within this factor of the landmark's.
LIKE_A_LANDMARK = 2
# Each visit gives one moment in each of so many equal stretches of its stay, for as long as it lasts.
N_STRETCHES = 8


def timed(landmarks: Iterable[str]) -> dict[str, timedelta]:
    """The time since arrival of each landmark that has a fixed one."""
    return {name: parse_duration(name) for name in landmarks if name not in (DEPARTURE, ANY_HOUR)}


def any_hour_reach(landmarks: Iterable[str]) -> timedelta:
    """How long after arrival the moments between these landmarks end."""
    return LIKE_A_LANDMARK * max(timed(landmarks).values(), default=timedelta(0))
