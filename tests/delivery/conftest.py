from contextlib import closing

import pytest

from tests.delivery.receiver import SECRET, Receiver
from tests.stored_runs import bare_workspace


@pytest.fixture
def ward(tmp_path):
    return bare_workspace(tmp_path / "ward")


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", SECRET)
    with closing(Receiver()) as listening:
        yield listening


@pytest.fixture
def sqlite(tmp_path):
    return f"sqlite:///{tmp_path}/reporting.db"
