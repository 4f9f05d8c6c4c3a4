"""Small charts as inline SVG, which skip missing values. Each series has its own dashes, marker and colour.

A chart is about as wide as a phone or half a printed page, so its text is hardly scaled. charts.css has the styles.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby, pairwise
from typing import Literal
from unicodedata import east_asian_width

from markupsafe import Markup, escape

_WIDTH, _HEIGHT, _RIGHT, _TOP, _BOTTOM = 360, 250, 22, 26, 40
_FONT_SIZE, _BAR_PITCH, _WIDEST_LABEL = 12, 20, 175
_DATE_PITCH, _MARKER_PITCH = 64, 70
# Around the origin: a disc, a square, a triangle, a diamond, a triangle on its tip, and two crosses.
_MARKERS = (
    "m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0",
    "m-3-3h6v6h-6z",
    "m0-4.5l4 7.5h-8z",
    "m0-4.5l4.5 4.5-4.5 4.5-4.5-4.5z",
    "m0 4.5l4-7.5h-8z",
    "m-3.5-3.5l7 7m0-7l-7 7",
    "m-4.5 0h9m-4.5-4.5v9",
)

Values = Sequence[float | None]
Point = tuple[float, float]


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

    `low` and `high` are each point's interval. A `reference` is a thin grey line.
    """

    name: str
    x: Sequence[float | date]
    y: Values
    mark: Literal["line", "points", "both", "reference"] = "line"
    low: Values = ()
    high: Values = ()


class _Scale:
    def __init__(self, axis: Axis, values: Sequence[float | date | None], start: float, end: float) -> None:
        self.kind, self.start, self.end, self.label = axis.kind, start, end, axis.label
        known = [place for place in map(self._place, values) if math.isfinite(place)] or [0]
        low = min(known) if axis.low is None else self._place(axis.low)
        high = max(known) if axis.high is None else self._place(axis.high)
        self.days = sorted({value for value in values if isinstance(value, date)})
        if self.kind == "date":
            margin = max(high - low, 1) / 25
            self.low, self.high = low - margin, high + margin
            years = " to ".join(dict.fromkeys(str(day.year) for day in self.days[:1] + self.days[-1:]))
            self.label = ", ".join(filter(None, (axis.label, years)))
            return
        high = high if high > low else low + 1
        n_steps = 5 if abs(end - start) > _WIDTH / 2 else 3
        power = 10 ** math.floor(math.log10((high - low) / n_steps))
        self.step = next(power * n for n in (1, 2, 5, 10, 20) if (high - low) / (power * n) <= n_steps + 0.01)
        if self.kind == "log":
            self.step = max(self.step, 1)
        self.low = low if axis.low is not None else math.floor(low / self.step) * self.step
        self.high = high if axis.high is not None else math.ceil(high / self.step) * self.step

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
        if self.kind == "date":
            return self._dates()
        steps = range(math.ceil(self.low / self.step - 1e-9), math.floor(self.high / self.step + 1e-9) + 1)
        return [(self._pixel(step * self.step), self._label(step * self.step)) for step in steps]

    def _dates(self) -> list[tuple[float, str]]:
        """As many of the data's own dates as have room, from the latest back."""
        ticks: list[tuple[float, str]] = []
        for day in reversed(self.days):
            if not ticks or abs(ticks[-1][0] - self(day)) >= _DATE_PITCH:
                ticks.append((self(day), f"{day:%b %Y}" if self.high - self.low > 365 else f"{day.day} {day:%b}"))
        return ticks

    def _label(self, place: float) -> str:
        if self.kind == "number":
            return f"{place:,.10g}"
        return f"{100 * (10**place if self.kind == 'log' else place):g}%"


def _is_known(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def _width(text: str) -> float:
    """On the generous side, since the reader's font is not known."""

    def ems(sign: str) -> float:
        if east_asian_width(sign) in "WF" or sign in "mwMW%…":
            return 1
        return 0.75 if sign.isupper() else 0.35 if sign in "filtr ,.()" else 0.64

    return _FONT_SIZE * sum(map(ems, text))


def _shortened(label: str) -> str:
    if _width(label) <= _WIDEST_LABEL:
        return label
    label = label[: _WIDEST_LABEL // 5]
    while _width(label + "…") > _WIDEST_LABEL:
        label = label[:-1]
    return label + "…"


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    squeeze = f' textLength="{_WIDTH}" lengthAdjust="spacingAndGlyphs"' if _width(text) > _WIDTH else ""
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}"{squeeze}>{escape(text)}</text>'


def _line(x1: float, y1: float, x2: float, y2: float, style: str = "interval") -> str:
    return f'<path class="{style}" d="M{x1:g} {y1:g}L{x2:g} {y2:g}"/>'


def _x_axis(scale: _Scale, top: float, floor: float) -> list[str]:
    ticks = [_line(at, top, at, floor, "grid") + _text(at, floor + 16, text) for at, text in scale.ticks()]
    middle = min((scale.start + scale.end) / 2, max(_WIDTH - _width(scale.label) / 2, _WIDTH / 2))
    return [*ticks, _text(middle, floor + 34, scale.label)]


def _figure(title: str, height: float, shapes: list[str], legend: str = "") -> Markup:
    return Markup(
        f'<figure><figcaption>{escape(title)}</figcaption><svg viewBox="0 0 {_WIDTH} {height}" role="img" '
        f'aria-label="{escape(title)}">{"".join(shapes)}</svg><div class="legend">{legend}</div></figure>'
    )


def _spaced(points: list[Point], offset: float) -> Iterable[Point]:
    """Some of a line's points, so that its markers neither crowd it nor fall on those of a line that runs with it."""
    gone = offset
    for before, point in pairwise(points):
        gone += math.dist(before, point)
        if gone >= _MARKER_PITCH:
            gone = 0
            yield point


def _trace(points: list[Point], marked: Iterable[Point], mark: str, number: int) -> str:
    line = f'<polyline points="{" ".join(f"{x:g},{y:g}" for x, y in points)}"/>' if mark != "points" else ""
    markers = "".join(f"M{x:g} {y:g}{_MARKERS[number]}" for x, y in marked if mark != "reference")
    return line + (f'<path class="marker" d="{markers}"/>' if markers else "")


def _marks(series: Series, across: _Scale, up: _Scale, number: int) -> str:
    shapes = [
        _line(across(x), up(low), across(x), up(high))
        for x, low, high in zip(series.x, series.low, series.high, strict=False)
        if _is_known(low) and _is_known(high)
    ]
    # A line breaks at a missing value, so that a gap is seen as one.
    for is_known, stretch in groupby(zip(series.x, series.y, strict=True), lambda point: _is_known(point[1])):
        if points := [(across(x), up(y)) for x, y in stretch if is_known]:
            marks_all = series.mark != "line" or len(points) == 1
            shapes.append(_trace(points, points if marks_all else _spaced(points, 15 * number), series.mark, number))
    return "".join(shapes)


def plot(title: str, series: Sequence[Series], x: Axis, y: Axis) -> Markup:
    """A figure of lines and points. A series without a name stays out of the legend."""
    floor = _HEIGHT - _BOTTOM
    up = _Scale(y, [value for each in series for value in (*each.y, *each.low, *each.high)], floor, _TOP)
    left = 8 + round(max((_width(text) for _, text in up.ticks()), default=20))
    across = _Scale(x, [value for each in series for value in each.x], left, _WIDTH - _RIGHT)
    shapes = [_text(0, _FONT_SIZE, up.label, "start"), *_x_axis(across, _TOP, floor)]
    for at, text in up.ticks():
        shapes += [_line(left, at, across.end, at, "grid"), _text(left - 6, at + 4, text, "end")]
    legend, drawn, n_styled = "", [], 0
    for each in series:
        number = n_styled % len(_MARKERS)
        style = "reference" if each.mark == "reference" else f"series{number}"
        n_styled += each.mark != "reference"
        drawn.append(f'<g class="{style}">{_marks(each, across, up, number)}</g>')
        if each.name:
            key = _trace([(0, 6), (40, 6)], [(20, 6)], each.mark, number)
            legend += f'<span><svg class="{style}" viewBox="0 0 40 12">{key}</svg>{escape(each.name)}</span>'
    # The first series matters most, so it is drawn on top.
    return _figure(title, _HEIGHT, shapes + drawn[::-1], legend)


def bars(title: str, labels: Sequence[str], values: Values, axis: Axis, low: Values = (), high: Values = ()) -> Markup:
    """A horizontal bar from zero for each label."""
    floor, names = _BAR_PITCH * len(labels), list(map(_shortened, labels))
    left = 14 + round(max(map(_width, names), default=0))
    across = _Scale(axis, [0, *values, *low, *high], left, _WIDTH - _RIGHT)
    shapes = _x_axis(across, 0, floor)
    for row, (name, value) in enumerate(zip(names, values, strict=True)):
        middle = _BAR_PITCH * (row + 0.5)
        shapes.append(_text(left - 6, middle + 4, name, "end"))
        if _is_known(value):
            start, end = sorted((across(0), across(value)))
            shapes.append(f'<rect x="{start}" y="{middle - 6}" width="{end - start:.1f}" height="12"/>')
        if low and _is_known(low[row]) and _is_known(high[row]):
            shapes.append(_line(across(low[row]), middle, across(high[row]), middle))
    return _figure(title, floor + _BOTTOM, shapes)
