import pytest

from tests.reports.pages import Hospital
from tests.stored_runs import bare_workspace


@pytest.fixture
def hospital(tmp_path, monkeypatch):
    """One site, `main`, without a model."""
    return Hospital(bare_workspace(tmp_path / "hospital", ["main"]), monkeypatch)
