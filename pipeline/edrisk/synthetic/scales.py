"""How a simulated value is written down: each item's text for every level of a standard normal."""

from typing import Any

import numpy as np
from scipy.special import ndtr

_REACH = 4.5
_LEVELS = 451
_DEVIATIONS = np.linspace(-_REACH, _REACH, _LEVELS)
WORDING_LENGTH = 2 * _LEVELS + 1


def wording(item: dict[str, Any]) -> list[str]:
    """The WORDING_LENGTH texts of an item: each level plain, each level with its flag, and "haemolysed"."""
    plain, flagged = _texts(item)
    return [*plain, *flagged, "haemolysed"]


def place_in_wording(deviation: np.ndarray, is_flagged: np.ndarray, is_haemolysed: np.ndarray) -> np.ndarray:
    """For each standard normal deviation, the position of its text in an item's `wording`."""
    level = np.rint((deviation.clip(-_REACH, _REACH) + _REACH) / (2 * _REACH) * (_LEVELS - 1)).astype(np.int32)
    return np.where(is_haemolysed, 2 * _LEVELS, level + _LEVELS * is_flagged)


def _texts(item: dict[str, Any]) -> tuple[list[str], list[str]]:
    """The item's value at each level: plain, and with the flag that some analysers add outside the reference range."""
    if item["labels"]:
        labels, shares = zip(*(part.split(":") for part in item["labels"].split("|")), strict=True)
        cuts = np.cumsum([float(share) for share in shares])
        plain = [labels[index] for index in np.searchsorted(cuts / cuts[-1], ndtr(_DEVIATIONS))]
        return plain, plain
    decimals = item["decimals"]
    numbers = (_numbers(item["low"], item["high"], item["extreme"]).round(decimals) + 0.0).tolist()
    below_detection = f"<{10**-decimals:.{decimals}f}" if item["low"] == 0 and decimals else "0"
    plain = [f"{number:.{decimals}f}" if number else below_detection for number in numbers]
    flags = (" H" if number > item["high"] else " L" if number < item["low"] else "" for number in numbers)
    return plain, [text + flag for text, flag in zip(plain, flags, strict=True)]


def _numbers(low: float, high: float, extreme: float) -> np.ndarray:
    """Most patients fall in the reference range; one in six lies beyond it on the side of `extreme`."""
    is_signed = low < 0
    low = low or high / 12
    far, near = (low, high) if extreme > high else (high, low)
    knots = np.array([far, near, extreme]) if is_signed else np.log([far, near, extreme])
    # The far side's tail is short, so that a percentage stays under 100.
    curve = np.interp(_DEVIATIONS, [-_REACH, -2, 1, _REACH], [knots[0] - 0.15 * (knots[1] - knots[0]), *knots])
    return curve if is_signed else np.exp(curve)
