"""A page's words without a browser, and a hospital whose clock a test sets."""

import html
import re
from datetime import timedelta

import polars as pl

from edrisk.reports.run_page import page_path, write_run_page
from edrisk.runner.refresh import refresh
from edrisk.runtime import clock
from edrisk.workspace import artifacts
from tests.stored_runs import store_night


def text_of(path):
    body = re.sub(r"<style>.*?</style>|</?(a|strong|code)\b[^>]*>", "", path.read_text("utf-8"), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


class Hospital:
    def __init__(self, workspace, monkeypatch):
        self.workspace, self._monkeypatch = workspace, monkeypatch
        # These tests read no view, and writing them takes longer than the pages.
        monkeypatch.setattr("edrisk.runner.refresh.write_catalog", lambda *_: None)

    def at(self, moment):
        self._monkeypatch.setattr(clock, "now", lambda: moment)

    def configure(self, text):
        self.workspace.config.write_text(f"{self.workspace.config.read_text()}\n{text}\n")

    def night(self, as_of, visits=None, *, due=None, after=timedelta(0), site="main", **options):
        """Run a night `after` its as-of, and return its page. `due` are the visits that a stopped one had found."""
        self.at(as_of + after)
        run_id = store_night(self.workspace, as_of, visits, site=site, started=as_of + after, **options)
        if due:
            path = artifacts.DUE_VISITS.kept_in(self.workspace.runs / run_id)
            pl.DataFrame({"visit_id": list(due), "needs_risk": True}).write_parquet(path)
        write_run_page(self.workspace, run_id)
        refresh(self.workspace)
        return page_path(self.workspace, run_id)

    def front(self, moment):
        """The front page, as written at that moment."""
        self.at(moment)
        refresh(self.workspace)
        return self.workspace.reports / "index.html"
