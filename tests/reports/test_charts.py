import re
from datetime import date
from pathlib import Path
from xml.etree import ElementTree

from edrisk.reports import charts


def test_a_chart_places_its_points_breaks_at_gaps_and_escapes_text():
    days = [date(2026, 1, n) for n in (1, 2, 3, 4, 5)]
    series = charts.Series("<script>", days, [0, 1, None, 0.5, 7])
    figure = ElementTree.fromstring(charts.plot("A & B", [series], charts.Axis(kind="date"), charts.Axis(high=1)))
    lines = [
        [tuple(map(float, point.split(","))) for point in line.get("points").split()]
        for line in figure.find("svg").iter("polyline")
    ]
    assert [[y for _, y in line] for line in lines] == [[210, 26], [118, 26]]
    ticks = {text.text: float(text.get("x")) for text in figure.iter("text") if text.text}
    assert [x for line in lines for x, _ in line] == [ticks[f"{n} Jan"] for n in (1, 2, 4, 5)]
    assert "".join(figure.find("div").itertext()) == "<script>"


def test_series_differ_without_their_colours():
    series = [charts.Series(str(n), [0, 1], [0, n]) for n in range(7)]
    keys = ElementTree.fromstring(charts.plot("", series, charts.Axis(), charts.Axis())).findall("div/span/svg")
    styles = (Path(charts.__file__).with_name("templates") / "charts.css").read_text()
    assert len({key.find("path").get("d") for key in keys}) == 7
    assert len({tuple(re.findall(rf"\.{key.get('class')} {{.*--dashes: (.*?);", styles)) for key in keys}) == 7
