import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.drill
def test_the_demo_runs_from_a_wheel_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    program = "import edrisk.cli, edrisk.core.resources as r; print(r.SQL); edrisk.cli.main()"

    result = subprocess.run(
        [sys.executable, "-c", program, "demo", "my demo", "--visits", "2000", "--as-of", "2026-03-01T02:00"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site"), "TZ": "Asia/Shanghai"},
        capture_output=True,
        text=True,
    )

    assert result.returncode == 0, result.stderr
    lines = result.stdout.splitlines()
    assert lines[0] == str(tmp_path / "site" / "edrisk" / "sql")
    first = lines.index("Highest risks of the last night (synthetic patients)") + 3
    risks = [float(line.split()[3]) for line in lines[first : first + 10]]
    assert risks == sorted(risks, reverse=True)
    assert [line[:12].strip() for line in lines[-3:-1]] == ["once a night", "every hour"]
    assert (tmp_path / "my demo" / "risk" / "risk_scores" / "score_date=2026-03-01").is_dir()
    assert (tmp_path / "my demo" / "reports" / "index.html").is_file()
    assert any((tmp_path / "site" / "edrisk" / "dags").glob("*.py"))


def test_the_demo_refuses_a_folder_that_holds_something_else(tmp_path, cli):
    (tmp_path / "thesis.txt").write_text("mine")
    assert "not empty" in cli("demo", tmp_path, "--visits", "200", code=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]
