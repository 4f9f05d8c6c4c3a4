import re
import tarfile
from io import BytesIO
from pathlib import Path

import pytest
from pypdf import PdfReader

from edrisk.core.storage import write_json
from edrisk.reports.model import refresh_model_reports, write_model_report
from edrisk.workspace.folder import Workspace
from edrisk.workspace.versions import checksums, promotions
from edrisk.workspace.versions.card import Comparison, Provisional, read_card, read_evidence, versions
from edrisk.workspace.versions.files import EVIDENCE
from tests import browser
from tests.evaluation.cohorts import copy_model
from tests.reports.pages import text_of

pytestmark = pytest.mark.slow
QUESTIONS = ("What does it catch?", "For whom is it too high or too low?", "Did a person approve it?")
# The items of TRIPOD+AI that have parts, and how many.
PARTS = {3: 3, 5: 2, 6: 3, 8: 3, 9: 3, 12: 7, 18: 6, 20: 3, 23: 2, 27: 3}
TRIPOD = [f"{n}{part}" for n in range(1, 28) for part in "abcdefg"[: PARTS.get(n, 0)] or [""]]


def larger_evidence(workspace, sites=("main",), children=3):
    """The trained model's, as if it had 240 events, and risks too high for women and too low for men."""
    evidence = read_evidence(workspace, versions(workspace)[0])
    figures, nights = evidence["models"][0]["figures"], evidence["nights"]
    figures |= {"intercept": [0, -0.2, 0.2], "slope": [1, 0.8, 1.2]}
    evidence["periods"][-1] |= {"n_patients": 3_000, "n_cases": 230, "n_snapshots": 20_000, "n_followed": 1_000}

    def scored(name, n_cases, mean_risk=0.05, intercept=(0, -0.2, 0.2)):
        counts = {"name": name, "n_snapshots": 100 * n_cases, "n_followed": 5 * n_cases, "n_cases": n_cases}
        counts["n_patients"] = 20 * n_cases
        return counts | {"mean_risk": mean_risk, "figures": figures | {"intercept": intercept} if n_cases > 9 else None}

    def alerted(name, *counts):
        return dict(
            zip(("name", "n_visits", "n_events", "n_caught", "n_labelled", "n_true"), (name, *counts), strict=True)
        )

    adults = ("45 to 64", "65 to 79", "80 and over")
    evidence["subgroups"] = {
        "sex": [scored("F", 90, 0.08, (-0.5, -0.8, -0.2)), scored("M", 140, 0.03, (0.5, 0.2, 0.8))],
        "age": [scored("under 18", children), scored("18 to 44", 80 - children), *(scored(age, 50) for age in adults)],
        "site": [scored(site, 50, 0.03, (0.5, 0.2, 0.8)) if sites[1:] else scored(site, 230) for site in sites],
        "landmark": [scored("2h", 200), scored("departure", 30, 0.1, (-0.7, -1.1, -0.3))],
    }
    young = [alerted("under 18", 90, children, 1, 8, 1), alerted("18 to 44", 810, 60 - children, 24, 92, 29)]
    nights["groups"] = {
        "sex": [alerted(sex, 1_800, 120, 50, 200, 60) for sex in "FM"],
        "age": young + [alerted(age, 900, 60, 25, 100, 30) for age in adults],
        "site": [alerted(site, 900, 60, 25, 100, 30) for site in sites],
    }
    nights |= {"n_nights": 80, "n_visits": 3_600, "n_events": 240}
    for alert in nights["alerts"]:
        caught = 100 if alert["name"] == "either" else 97
        alert |= {"n_alerts": 400, "n_visits": 380, "n_labelled": 400, "n_true": 120, "n_caught": caught}
        alert |= {"lead_hours": [9, 3, 20]}
    rival = {"n_alerts": 400.0, "n_labelled": 400.0, "n_true": 90.0}
    nights["at_same_alerts"] = [
        rival | {"name": "news2", "n_caught": 91.6, "lead": [0.035, -0.02, 0.09]},
        rival | {"name": "triage", "n_caught": 60.2, "lead": [0.17, 0.1, 0.23]},
    ]
    return evidence


def stored(workspace, version, evidence, **changes):
    copy_model(workspace, version, **{"warnings": []} | changes)
    write_json(workspace.models / version / EVIDENCE, evidence)
    checksums.record(workspace.models / version)
    return write_model_report(workspace, version)


def seen(path):
    """The page in a browser, and the text of each printed page of the paper, which ends where the appendices begin."""
    page = browser.open_page(path)
    assert (page["cut_off"], page["live"], page["requests"]) == ([], [], [])
    assert not re.search(r"SYN-|`|\bnan\b|\bNone\b|[a-z]\.[A-Z]", page["printed"])
    assert all(question in page["opening"] for question in QUESTIONS[:2])
    assert all(
        f'id="{target}"' in path.read_text("utf-8") for target in re.findall(r'"#(\w+)"', path.read_text("utf-8"))
    )
    paper = []
    for sheet in PdfReader(BytesIO(browser.printed(path))).pages:
        if (text := " ".join(sheet.extract_text().split())).startswith("Appendices"):
            break
        paper.append(text)
    assert 1 <= len(paper) <= 4
    assert "Did a person" in paper[0]
    assert "what to do next" in " ".join(paper[-2:])
    return page, paper


def test_a_trained_model_says_that_no_person_approved_it_and_answers_every_tripod_item(trained):
    (version,) = versions(trained)
    path = trained.reports / "models" / f"{version}.html"
    page, _ = seen(path)
    assert "In service. No person has approved it." in page["opening"]
    assert all(f"{figures['auroc']:.3f}" in page["text"] for figures in read_card(trained, version).test.values())
    assert "kept variables" in page["text"]
    assert "kept variables" not in page["printed"]
    checklist = path.read_text("utf-8").partition('id="tripod"')[2]
    assert sorted(", ".join(re.findall(r"<tr><th>(\d.*?)</th>", checklist)).split(", ")) == sorted(TRIPOD)
    assert "SYN-" not in (trained.models / version / EVIDENCE).read_text("utf-8")

    nights = read_evidence(trained, version)["nights"]
    shown = next(alert for alert in nights["alerts"] if alert["name"] == "either")
    assert [round(rival["n_alerts"]) for rival in nights["at_same_alerts"]] == [shown["n_alerts"]] * 2
    for groups in nights["groups"].values():
        for name in ("n_visits", "n_events", "n_caught", "n_labelled", "n_true"):
            assert sum(group[name] for group in groups) == (shown | nights)[name]


def test_a_waiting_model_opens_with_its_answer_which_follows_each_decision(workspace):
    worse = Comparison(version="old", verdict="Worse.", n_cases=227, log_losses=(0.2, 0.1), change=(1, 0.5, 1.5))
    path = stored(workspace, "9-new", larger_evidence(workspace), comparison=worse)
    page, paper = seen(path)
    answer = text_of(path).partition("What it is for")[0]
    for words in (
        "It is waiting for a person’s approval. It is worse than the model before it.",
        "It warned of 100 of 240 rescues and deaths (42%) in a test on past patients. It raised 5.0 alerts a day",
        "No clear difference from NEWS2, which would have warned of about 92 with the same number of alerts.",
        "Better than triage, which would have warned of about 60",
        "Too low for men and boys (3.0% predicted, 5.0% happened).",
        "Too high for women and girls (8.0% predicted, 5.0% happened).",
        "too high for patients scored at departure. Too few events to tell for ages under 18.",
        "No, it is worse.",
    ):
        assert words in answer
    assert "Ages 80 and over 900 60 25 (42%) 100 30 (30%)" in text_of(path)
    assert not re.search(r"\b230\b", " ".join(paper))
    assert "230 here and the paper’s 240 count different things" in page["text"]
    assert not re.search(r"\b(97|227)\b(?!%)", page["printed"].partition("Who it was built")[0])

    promotions.promote(workspace, "9-new", "Agreed.", "The committee")
    refresh_model_reports(workspace)
    assert "A person has approved it." in text_of(path)
    assert 'class="answer warning"' in path.read_text("utf-8")
    # Nothing in the paper tells three children with an event from four.
    other = stored(workspace, "9-twin", larger_evidence(workspace, children=4), comparison=worse)
    assert text_of(other).partition("What it is for")[2].partition("To approve")[0] in text_of(path)


def test_a_provisional_model_says_that_nothing_is_known(workspace):
    basis = Provisional(
        n_patients=300,
        n_cases=7,
        mean_risk=0.02,
        is_level_a_guess=False,
        log_odds_mean=-4,
        log_odds_deviation=1,
        tied_share=0,
    )
    evidence = {
        "timezone": "UTC",
        "arrivals": ["2026-01-01", "2026-01-20"],
        "flow": {"main": {"visits": {"kept": 320, "left out": 3}}},
    }
    page, _ = seen(stored(workspace, "9-few", evidence, provisional=basis, test={}, warnings=["Run `edrisk check`."]))
    assert "It is provisional, and has not been tested." in page["opening"]
    assert "of whom fewer than 10 had an event" in page["text"]
    assert not re.search("AUROC|323", page["text"])


@pytest.mark.parametrize("n_sites", [4, 12])
def test_the_longest_paper_keeps_to_four_pages(workspace, n_sites):
    sites = [f"university_hospital_of_the_north_{n}" for n in range(n_sites)]
    first = read_card(workspace, versions(workspace)[0])
    path = stored(
        workspace,
        "9-bad",
        larger_evidence(workspace, sites),
        sites=dict.fromkeys(sites, first.sites["main"]),
        faults=["It is useless. " + "Look into it. " * 12] * 2,
        warnings=["Leak: <i>x</i>. " + "Check the source. " * 40] * 12,
        comparison=Comparison(version="old", verdict="The two were not compared."),
    )
    assert browser.open_page(path)["cut_off"] == []
    sheets = PdfReader(BytesIO(browser.printed(path))).pages
    assert any(sheets[n].extract_text().startswith("Appendices") for n in (4, 3))
    assert all(
        words in text_of(path) for words in ("cannot be promoted", "Leak: <i>x</i>", "all 12 warnings", sites[-1])
    )


def test_nothing_is_drawn_or_counted_from_a_few_events(workspace):
    evidence = larger_evidence(workspace)
    evidence["periods"][-1]["n_cases"] = evidence["nights"]["n_events"] = 7
    text = text_of(stored(workspace, "9-few", evidence))
    assert all(words in text for words in ("had fewer than 10 rescues and deaths", "no curves are drawn"))
    assert "Events caught" not in text


def test_an_imported_model_has_a_page_that_does_not_make_it_this_hospitals_own(workspace):
    copy_model(workspace, "9-imported", sites={}, run_id=None)
    (workspace.models / "9-imported" / EVIDENCE).unlink()
    refresh_model_reports(workspace)
    text = text_of(workspace.reports / "models" / "9-imported.html")
    assert all(words in text for words in ("from another hospital", "edrisk validate 9-imported", *QUESTIONS))
    assert promotions.statuses(workspace)["9-imported"] == promotions.FOREIGN


def test_the_page_of_a_model_that_release_0_1_0_stored_is_written_again(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "stored" / "workspace-0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    refresh_model_reports(Workspace(tmp_path))
    (path,) = tmp_path.glob("reports/models/*.html")
    for words in ("No person has approved it.", "the test had 15 rescues and deaths", "0.7 alerts a day", *QUESTIONS):
        assert words in text_of(path)
