import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from edrisk.study.flat.load import read_cohort
from edrisk.study.flat.options import FileOptions


@pytest.fixture(scope="session")
def patients():
    """300 rows in which pressure and pain raise the risk, with log-odds of 1.2 per SD and 1.5 for code 4."""
    random, n = np.random.default_rng(0), 300
    pressure, pain = random.normal(size=n), random.integers(1, 5, n)
    return pl.DataFrame(
        {
            "Age": random.integers(30, 90, n),
            "sex": random.choice(["male", "female"], n),
            "pressure": (130 + 15 * pressure).round(1),
            "cholesterol": random.integers(150, 300, n),
            "pain": pain,
            "died": (random.random(n) < expit(1.2 * pressure + 1.5 * (pain == 4) - 1)).astype(int),
        }
    )


@pytest.fixture
def read(tmp_path):
    """Writes a frame or text to a file, and reads that as a cohort."""

    def read(content, target="died", **options):
        path = tmp_path / "cohort.csv"
        path.write_text(content if isinstance(content, str) else content.write_csv(), encoding="utf-8")
        return read_cohort(path, FileOptions(target, **options))

    return read
