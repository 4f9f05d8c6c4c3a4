"""Small charts as inline SVG. They take their colours from the page's style sheet, and skip missing values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby
from typing import Literal

from markupsafe import Markup, escape

_WIDTH, _HEIGHT, _RIGHT, _TOP, _BOTTOM = 440, 300, 26, 10, 44
_N_COLOURS = 7
_BAR_PITCH, _LONGEST_LABEL = 20, 26

Values = Sequence[float | None]


@dataclass(frozen=True)
class Axis:
    """An axis's label, scale and limits.

    A limit that is None follows the data. A `date` axis takes dates; a `log` axis takes positive shares.
    """

    label: str = ""
    kind: Literal["number", "percent", "date", "log"] = "number"
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Series:
    """One named set of points, and how to draw it.

    `low` and `high` are each point's interval. A `reference` is a grey dashed line.
    """

    name: str
    x: Sequence[float | date]
    y: Values
    mark: Literal["line", "points", "both", "reference"] = "line"
    low: Values = ()
    high: Values = ()


class _Scale:
    def __init__(self, axis: Axis, values: Sequence[float | date | None], start: float, end: float) -> None:
        self.kind, self.start, self.end = axis.kind, start, end
        known = [place for place in map(self._place, values) if math.isfinite(place)] or [0]
        low = min(known) if axis.low is None else self._place(axis.low)
        high = max(known) if axis.high is None else self._place(axis.high)
        high = high if high > low else low + 1
        power = 10 ** math.floor(math.log10((high - low) / 5))
        self.step = next(power * size for size in (1, 2, 5, 10, 20) if (high - low) / (power * size) <= 5.01)
        if self.kind in ("date", "log"):
            self.step = max(self.step, 1)
        is_exact = self.kind == "date"
        self.low = low if is_exact or axis.low is not None else math.floor(low / self.step) * self.step
        self.high = high if is_exact or axis.high is not None else math.ceil(high / self.step) * self.step

    def _place(self, value: float | date | None) -> float:
        if isinstance(value, date):
            return value.toordinal()
        if value is None:
            return math.nan
        return (math.log10(value) if value > 0 else -math.inf) if self.kind == "log" else value

    def _pixel(self, place: float) -> float:
        return round(self.start + (place - self.low) / (self.high - self.low) * (self.end - self.start), 1)

    def __call__(self, value: float | date | None) -> float:
        """A value beyond a limit is drawn at the edge."""
        return self._pixel(min(max(self._place(value), self.low), self.high))

    def ticks(self) -> list[tuple[float, str]]:
        steps = range(math.ceil(self.low / self.step - 1e-9), math.floor(self.high / self.step + 1e-9) + 1)
        return [(self._pixel(step * self.step), self._label(step * self.step)) for step in steps]

    def _label(self, place: float) -> str:
        if self.kind == "date":
            return date.fromordinal(round(place)).isoformat() if place >= 2 else ""
        if self.kind == "number":
            return f"{place:,.10g}"
        return f"{100 * (10**place if self.kind == 'log' else place):g}%"


def _is_known(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


def _line(x1: float, y1: float, x2: float, y2: float, style: str = "interval") -> str:
    return f'<path class="{style}" d="M{x1} {y1}L{x2} {y2}"/>'


def _x_axis(scale: _Scale, label: str, floor: float) -> list[str]:
    ticks = [_line(at, _TOP, at, floor, "grid") + _text(at, floor + 16, text) for at, text in scale.ticks()]
    return [*ticks, _text((scale.start + scale.end) / 2, floor + 36, label)]


def _figure(title: str, height: float, shapes: list[str], legend: str = "") -> Markup:
    return Markup(
        f'<figure><figcaption>{escape(title)}</figcaption><svg viewBox="0 0 {_WIDTH} {height}" role="img" '
        f'aria-label="{escape(title)}">{"".join(shapes)}</svg><div class="legend">{legend}</div></figure>'
    )


def _marks(series: Series, across: _Scale, up: _Scale) -> str:
    shapes = [
        _line(across(x), up(low), across(x), up(high))
        for x, low, high in zip(series.x, series.low, series.high, strict=False)
        if _is_known(low) and _is_known(high)
    ]
    # A line breaks at a missing value, so that a gap is seen as one.
    for is_known, stretch in groupby(zip(series.x, series.y, strict=True), lambda point: _is_known(point[1])):
        points = [(across(x), up(y)) for x, y in stretch if is_known]
        if points and series.mark != "points":
            shapes.append(f'<polyline points="{" ".join(f"{x},{y}" for x, y in points)}"/>')
        if series.mark in ("points", "both") or len(points) == 1:
            shapes += [f'<circle cx="{x}" cy="{y}" r="3"/>' for x, y in points]
    return "".join(shapes)


def plot(title: str, series: Sequence[Series], x: Axis, y: Axis) -> Markup:
    """A figure of lines and points. A series without a name stays out of the legend."""
    floor = _HEIGHT - _BOTTOM
    across = _Scale(x, [value for each in series for value in each.x], 62, _WIDTH - _RIGHT)
    up = _Scale(y, [value for each in series for value in (*each.y, *each.low, *each.high)], floor, _TOP)
    shapes = _x_axis(across, x.label, floor)
    for at, text in up.ticks():
        shapes += [_line(across.start, at, across.end, at, "grid"), _text(across.start - 6, at + 4, text, "end")]
    shapes.append(f'<g transform="rotate(-90)">{_text(-(floor + _TOP) / 2, 12, y.label)}</g>')
    legend, drawn, n_coloured = "", [], 0
    for each in series:
        style = "reference" if each.mark == "reference" else f"series{n_coloured % _N_COLOURS}"
        n_coloured += each.mark != "reference"
        drawn.append(f'<g class="{style}">{_marks(each, across, up)}</g>')
        if each.name:
            legend += f'<span><i class="{style}"></i>{escape(each.name)}</span>'
    # The first series matters most, so it is drawn on top.
    return _figure(title, _HEIGHT, shapes + drawn[::-1], legend)


def bars(title: str, labels: Sequence[str], values: Values, axis: Axis, low: Values = (), high: Values = ()) -> Markup:
    """A horizontal bar from zero for each label."""
    floor = _TOP + _BAR_PITCH * len(labels)
    names = [label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "…" for label in labels]
    left = 20 + 6 * max(map(len, names), default=0)
    across = _Scale(axis, [0, *values, *low, *high], left, _WIDTH - _RIGHT)
    shapes = _x_axis(across, axis.label, floor)
    for row, (name, value) in enumerate(zip(names, values, strict=True)):
        middle = _TOP + _BAR_PITCH * (row + 0.5)
        shapes.append(_text(left - 6, middle + 4, name, "end"))
        if _is_known(value):
            start, end = sorted((across(0), across(value)))
            shapes.append(f'<rect class="series0" x="{start}" y="{middle - 6}" width="{end - start:.1f}" height="12"/>')
        if low and _is_known(low[row]) and _is_known(high[row]):
            shapes.append(_line(across(low[row]), middle, across(high[row]), middle))
    return _figure(title, floor + _BOTTOM, shapes)
