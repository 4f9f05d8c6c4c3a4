import pytest

from edrisk.study.flat.load import read_cohort
from edrisk.study.flat.options import FileOptions
from tests.study.cohorts import drawn


@pytest.fixture(scope="session")
def patients():
    """300 rows in which pressure and pain raise the risk, with log-odds of 1.2 per SD and 1.5 for code 4."""
    return drawn(300, seed=0)


@pytest.fixture
def read(tmp_path):
    """Writes a frame or text to a file, and reads that as a cohort."""

    def read(content, target="died", **options):
        path = tmp_path / "cohort.csv"
        path.write_text(content if isinstance(content, str) else content.write_csv(), encoding="utf-8")
        return read_cohort(path, FileOptions(target, **options))

    return read
