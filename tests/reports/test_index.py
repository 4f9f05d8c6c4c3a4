import re
import shutil
import subprocess
import sys

import pytest

from edrisk.reports import ledger
from edrisk.runner.refresh import refresh, restore_pages
from edrisk.runtime import clock
from tests.reports.pages import text_of
from tests.stored_runs import bare_workspace, check, day, store_night


@pytest.fixture
def bare(tmp_path):
    return bare_workspace(tmp_path / "workspace")


def calendar_of(workspace, page="index.html"):
    return dict(re.findall(r'href="runs/(\S+)\.html" title="[\d-]+: (.*?)"', (workspace.reports / page).read_text()))


def test_the_calendar_shows_how_each_night_went(bare, monkeypatch):
    store_night(bare, day(0), status="stopped")
    waiver = {"by": "on-call", "reason": "Planned downtime", "until": None}
    expected = {
        store_night(bare, day(0), checks=[check(passed=True)]): "published",
        store_night(bare, day(1), checks=[check(severity="warning")]): "published with warnings",
        store_night(bare, day(2), checks=[check(waiver=waiver)]): "published with a waiver",
        store_night(bare, day(3), marked=False): "published",
        store_night(bare, day(4), renamed=False): "not published",
        store_night(bare, day(5), status="stopped", checks=[check()]): "stopped",
        store_night(bare, day(5), site="south"): "published",
        store_night(bare, day(3), site="south", kind="backfill"): "filled in later",
        store_night(bare, day(4), site="south", kind="backfill", status="failed"): "failed",
    }
    monkeypatch.setattr(clock, "now", lambda: day(7, hours=5))
    refresh(bare)
    assert calendar_of(bare) == calendar_of(bare, "2026.html") == expected
    text = text_of(bare.reports / "index.html")
    assert "north do not rely on them From Sun 4 Jan 2026, 02:00 UTC, 4 days old." in text
    missed = re.findall(r'title="([\d-]+): no run"', (bare.reports / "index.html").read_text())
    assert missed == ["2026-01-07", "2026-01-08"] * 2
    year = text_of(bare.reports / "2026.html")
    assert "north: The day’s last run gave risks on 4 of 6 days. Stopped: 2 days." in year
    assert "on 1 of 3 days. Stopped: 1 day. Filled in later: 1 day." in year


def test_a_night_seen_just_before_its_rename_is_looked_at_again(bare):
    run_id = store_night(bare, day(0), renamed=False)
    refresh(bare)
    (bare.runs / run_id / "published.json").write_text("{}")
    refresh(bare)
    assert calendar_of(bare) == calendar_of(bare, "2026.html") == {run_id: "published"}


def test_a_night_opens_only_its_own_record_and_year(bare, monkeypatch):
    for number in (-400, -1, 0):
        store_night(bare, day(number))
    refresh(bare)
    before, opened, read_record = (bare.reports / "2025.html").stat().st_ino, [], ledger.read_record
    monkeypatch.setattr(ledger, "read_record", lambda *where: opened.append(where[1]) or read_record(*where))
    run_id = store_night(bare, day(1))
    refresh(bare)
    assert opened == [run_id]
    assert (bare.reports / "2025.html").stat().st_ino == before
    assert run_id in calendar_of(bare, "2026.html")


def test_deleted_and_damaged_records_and_lost_pages(bare):
    old, damaged, *kept = (store_night(bare, day(number)) for number in (-400, *range(6)))
    restore_pages(bare)
    refresh(bare)
    shutil.rmtree(bare.runs / old)
    refresh(bare)
    assert not list(bare.reports.rglob(f"{old}.html")) + list(bare.reports.glob("2024.html"))

    (bare.runs / damaged / "run.json").write_text("{")
    shutil.rmtree(bare.reports / "runs")
    (bare.reports / ".runs.parquet").write_text("damaged")
    restore_pages(bare)
    refresh(bare)
    assert sorted(path.stem for path in (bare.reports / "runs").iterdir()) == list(calendar_of(bare)) == kept
    assert f"They are left out: {damaged}" in text_of(bare.reports / "index.html")


def test_sites_that_finish_together_lose_no_update(bare):
    script = """if True:
        import sys
        from edrisk.reports.run_page import write_run_page
        from edrisk.runner.refresh import refresh
        from edrisk.workspace.folder import Workspace
        from tests.stored_runs import day, store_night
        elsewhere, shared = map(Workspace, sys.argv[1:3])
        nights = [store_night(elsewhere, day(number), site=sys.argv[3]) for number in range(4)]
        print(flush=True); input()
        for run_id in nights:
            (elsewhere.runs / run_id).rename(shared.runs / run_id)
            write_run_page(shared, run_id)
            refresh(shared)
    """
    bare.runs.mkdir()
    refresh(bare)
    sites = [
        subprocess.Popen(
            [sys.executable, "-c", script, bare_workspace(bare.root.parent / site).root, bare.root, site],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=__file__.rpartition("tests")[0],
        )
        for site in ("north", "south")
    ]
    for site in sites:
        site.stdout.readline()
    for site in sites:
        site.stdin.write(b"\n")
        site.stdin.close()
    while any(site.poll() is None for site in sites):
        assert (bare.reports / "index.html").read_text().rstrip().endswith("</html>")
    assert [site.returncode for site in sites] == [0, 0]
    assert len(calendar_of(bare)) == len(calendar_of(bare, "2026.html")) == 8


def test_filling_a_gap_does_not_hide_the_stop_after_it(bare):
    store_night(bare, day(-3), status="stopped")
    store_night(bare, day(-4), kind="backfill")
    refresh(bare)
    assert "The run of Mon 29 Dec 2025, 02:00 UTC gave no risks." in text_of(bare.reports / "index.html")
