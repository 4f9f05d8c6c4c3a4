import re
from datetime import date
from xml.etree import ElementTree

import pytest

from edrisk.core.small_counts import withheld
from edrisk.core.storage import read_json, write_json
from edrisk.reports import charts, page
from edrisk.reports.model import write_model_report
from edrisk.workspace.versions.card import Comparison, read_card, versions
from edrisk.workspace.versions.files import EVIDENCE
from tests.evaluation.cohorts import copy_model


def test_small_counts_and_the_shares_that_would_reveal_them_are_hidden():
    assert [page.count(n) for n in (0, 1, 9, 10, 1_234)] == ["0", "<10", "<10", "10", "1,234"]
    assert page.count(97, of=100) == ">90"
    assert [page.share(n, 200) for n in (0, 9, 10, 191, 200)] == ["0.0%", "hidden", "5.0%", "hidden", "100.0%"]
    assert [page.share_or_bound(n, 300, 0) for n in (1, 9, 30, 291, 299)] == ["<4%", "<4%", "10%", ">96%", ">96%"]
    assert page.share_or_bound(3, 12) == "hidden"
    assert withheld({"a": 3, "b": 40, "c": 25, "d": 0}) == {"a", "c"}
    assert withheld({"a": 6, "b": 40, "c": 7}) == {"a", "c"}
    assert withheld({"a": 10, "b": 40}) == set()


def test_a_chart_places_its_points_breaks_at_gaps_and_escapes_text():
    days = [date(2026, 1, n) for n in (1, 2, 3, 4, 5)]
    series = charts.Series("<script>", days, [0, 1, None, 0.5, 7])
    figure = ElementTree.fromstring(charts.plot("A & B", [series], charts.Axis(kind="date"), charts.Axis(high=1)))
    assert [line.get("points") for line in figure.iter("polyline")] == [
        "62.0,256.0 150.0,10.0",
        "326.0,133.0 414.0,10.0",
    ]
    assert "".join(figure.find("div").itertext()) == "<script>"


@pytest.mark.slow
def test_training_writes_a_report_with_its_figures_and_no_patient(trained):
    (version,) = versions(trained)
    card, text = read_card(trained, version), (trained.reports / "models" / f"{version}.html").read_text("utf-8")
    assert all(f"<td>{figures['auroc']:.3f}<small>" in text for figures in card.test.values())
    assert all(words in text for words in ("Synthetic data", "before its final refit", "supplemental oxygen"))
    assert text.count("<svg") == 6
    assert not re.search(r"SYN-|<script|https?:|\bnan\b|\bNone\b", text)
    assert "SYN-" not in (trained.models / version / EVIDENCE).read_text("utf-8")


@pytest.mark.slow
def test_a_report_states_faults_leaks_and_the_comparison_and_draws_nothing_from_a_few_events(workspace):
    comparison = Comparison(
        version="old", verdict="It is worse.", n_patients=80, n_cases=7, log_losses=(0.2, 0.1), change=(1, 0.5, 1.5)
    )
    copy_model(workspace, "9-bad", faults=["It is useless."], warnings=["Leak: <i>x</i>"], comparison=comparison)
    path = workspace.models / "9-bad" / EVIDENCE
    evidence = read_json(path)
    evidence["periods"][-1]["n_cases"] = 7
    write_json(path, evidence)
    text = write_model_report(workspace, "9-bad").read_text("utf-8")
    for words in ("cannot be promoted", "It is useless.", "Leak: &lt;i&gt;x", "It is worse.", "50.0% to 150.0%"):
        assert words in text
    assert text.count("&lt;10 had an event") == 2
    assert "ROC curve" not in text


@pytest.mark.slow
def test_a_calibration_error_short_of_a_fault_is_named(workspace):
    (version,) = versions(workspace)
    path = workspace.models / version / EVIDENCE
    evidence = read_json(path)
    for slope, intercept, expected in [
        ([1.4, 1.1, 1.9], [0.5, 0.1, 0.8], ["low", "alike"]),
        ([0.7, 0.6, 0.9], [-0.4, -0.6, -0.1], ["high", "extreme"]),
        ([None] * 3, [0.3, -0.1, 0.6], []),
    ]:
        evidence["models"][0]["figures"] |= {"slope": slope, "intercept": intercept}
        write_json(path, evidence)
        text = write_model_report(workspace, version).read_text("utf-8")
        assert re.findall(r"the risks were too (\w+):", text) == expected
