"""An id, a name and a script tag in every text of the source, through a training, two nights and monitoring."""

import logging
import re
from contextlib import redirect_stderr, redirect_stdout
from datetime import timedelta
from io import StringIO
from unittest.mock import patch

import polars as pl
import pytest

from edrisk.commands.monitor import monitor
from edrisk.commands.night import night
from edrisk.commands.train import train
from edrisk.core.errors import GateStop
from edrisk.synthetic import warehouse
from tests.browser import open_pages
from tests.demo_site import LAST_NIGHT, TRAINED_AT, create_workspace, synthetic_tables

pytestmark = pytest.mark.slow
TAG = '"><script>alert(1)</script><img src=x onerror=alert(1)>'
PLANTED = f"Zebulon Quackenbush MRN 90817263 {TAG}"
# The synthetic ids all begin alike. Case and punctuation may change on the way.
PRIVATE = re.compile(r"zebulon|quackenbush|90817263|syn.?[vpto]\d", re.IGNORECASE)
NIGHT = LAST_NIGHT - timedelta(days=5)
TEXTS = {
    "emg_visit": ("complaint", "diagnosis", "sex", "age", "triage_level"),
    "lab_master": ("specimen",),
    "lab_result": ("item", "value", "unit"),
    "emg_order": ("clinical_record", "order_type"),
    "emg_observation": ("item", "value", "unit"),
}


def planted_tables():
    """One patient of the training, and one of each night, has the text in each column, on many rows."""
    tables = dict(synthetic_tables())
    visits, tests = tables["emg_visit"], tables["lab_master"]
    tested = visits.join(tests, on="visit_id", how="semi").sort("arrived_at")
    moments = (TRAINED_AT - timedelta(days=40), NIGHT - timedelta(hours=8), LAST_NIGHT - timedelta(hours=8))
    chosen = [tested.filter(pl.col("arrived_at") < each.replace(tzinfo=None))["visit_id"][-1] for each in moments]
    theirs = {"visit_id": chosen, "test_id": tests.filter(pl.col("visit_id").is_in(chosen))["test_id"].to_list()}
    for name, columns in TEXTS.items():
        key = "test_id" if name == "lab_result" else "visit_id"
        is_theirs = pl.col(key).is_in(theirs[key])
        for turn, column in enumerate(columns):
            is_planted = is_theirs & ((pl.int_range(pl.len()) % (len(columns) + 1) == turn) | (name == "emg_visit"))
            text = pl.when(is_planted).then(pl.lit(PLANTED)).otherwise(pl.col(column).cast(pl.String))
            tables[name] = tables[name].with_columns(text.alias(column))
            assert PLANTED in tables[name][column]
    rescue = tables["emg_order"].filter(visit_id=chosen[0]).head(1)
    rescue = rescue.with_columns(order_id=pl.lit("SYN-O0"), clinical_record=pl.lit(f"Defibrillation of {PLANTED}"))
    tables["emg_order"] = pl.concat([tables["emg_order"], rescue])
    # A test that everyone has is no patient's text, and pages name it.
    common = tables["emg_observation"].filter(item="Heart rate").with_columns(item=pl.lit(TAG), unit=pl.lit(TAG))
    tables["emg_observation"] = pl.concat([tables["emg_observation"], common])
    return tables


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """The workspace, and all that was printed, logged or raised."""
    tables, said = planted_tables(), StringIO()
    workspace = create_workspace(tmp_path_factory.mktemp("planted"), tables)
    quick = workspace.config.read_text().replace("[training]", "[training]\nratios = [2]\nrefit = false")
    workspace.config.write_text(re.sub(r"landmarks = .*", 'landmarks = ["2h", "departure"]', quick))
    log = logging.getLogger("edrisk")
    with redirect_stdout(said), redirect_stderr(said), patch.object(log, "handlers", [logging.StreamHandler(said)]):
        log.setLevel(logging.INFO)
        train(workspace.root, TRAINED_AT.isoformat())
        for as_of in (NIGHT - timedelta(days=1), NIGHT):
            night(workspace.root, as_of.isoformat())
        monitor(workspace.root, LAST_NIGHT.isoformat())
        results = tables["lab_result"]
        is_recent = pl.col("resulted_at") > (LAST_NIGHT - timedelta(days=3)).replace(tzinfo=None)
        unreadable = results.with_columns(value=pl.when(is_recent).then(pl.lit(PLANTED)).otherwise("value"))
        warehouse.write(tables | {"lab_result": unreadable}, workspace.root / "warehouse")
        with pytest.raises(GateStop) as stop:
            night(workspace.root, LAST_NIGHT.isoformat())
        log.setLevel(logging.NOTSET)
    return workspace, said.getvalue() + str(stop.value)


def test_no_id_or_name_reaches_a_page_a_log_or_a_record(planted):
    workspace, said = planted
    assert "main: extract" in said
    rejected = pl.concat(map(pl.read_parquet, workspace.runs.glob("*/rejects.main.parquet")))
    assert rejected["value"].str.contains("Quackenbush").any()
    files = [*workspace.reports.rglob("*.html"), *workspace.runs.rglob("*.json"), *workspace.monitoring.rglob("*.json")]
    texts = {"the log": said} | {str(path): path.read_text(encoding="utf-8") for path in files}
    found = {
        name: match.string[max(match.start() - 200, 0) : match.end() + 50]
        for name, text in texts.items()
        if (match := PRIVATE.search(text))
    }
    assert found == {}


def test_no_page_has_a_live_tag(planted):
    pages = [path.read_text(encoding="utf-8") for path in planted[0].reports.rglob("*.html")]
    assert any("&lt;script&gt;" in page for page in pages)
    assert not any(re.search("<script|<img", page, re.IGNORECASE) for page in pages)


def test_the_pages_open_in_a_browser_and_ask_for_nothing(planted):
    pages, complaints = open_pages(planted[0].reports)
    assert complaints == []
    assert {name.partition("/")[0] for name in pages} == {"index.html", "2026.html", "runs", "models", "monitoring"}
    for name, page in pages.items():
        assert (page["requests"], page["live"], page["cut_off"]) == ([], [], []), name
        assert {link.partition("#")[0] for link in page["links"]} <= set(pages), name
        assert "Synthetic data." in page["text"]
    assert "Do not rely on today’s risks" in pages["index.html"]["text"]
    assert any(page["n_charts"] for page in pages.values())
    assert any("<script>alert(1)</script>" in page["text"] for page in pages.values())
