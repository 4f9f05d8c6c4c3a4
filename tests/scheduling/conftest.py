import os

import pytest


@pytest.fixture(scope="session")
def airflow_home(tmp_path_factory):
    """Importing Airflow writes to its home, so that is chosen first."""
    os.environ["AIRFLOW_HOME"] = str(tmp_path_factory.mktemp("airflow"))
    pytest.importorskip("airflow.sdk")
