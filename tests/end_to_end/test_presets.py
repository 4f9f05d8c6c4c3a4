import re

import pytest

from edrisk.commands.check.command import check
from edrisk.commands.init import init
from edrisk.commands.train import train
from edrisk.core.errors import EdriskError
from tests.demo_site import SHARED_DATA

MIMIC, OMOP = SHARED_DATA / "mimic_iv_demo", SHARED_DATA / "omop_synthea"
pytestmark = pytest.mark.skipif(not (MIMIC.is_dir() and OMOP.is_dir()), reason="the public data sets are absent")
SHIFTED = "222 of 222 visits arrive after the as-of .* pass --as-of 2202-01-01"


@pytest.mark.parametrize(
    ("folder", "preset", "as_of", "visits"), [(MIMIC, "mimic-iv-ed", "2202-01-01", 222), (OMOP, "omop", None, 56)]
)
def test_a_preset_passes_check_and_builds_snapshots(tmp_path, capsys, folder, preset, as_of, visits):
    init(tmp_path, str(folder), preset)
    check(tmp_path, as_of)
    text = capsys.readouterr().out
    assert re.search(rf"emg_visit .* {visits} +{visits} +0 +0\n", text)
    assert 0.9 * visits < int(re.search(r"\n30m +(\d+)", text)[1]) <= visits
    assert "do not add up" not in text


def test_check_says_that_mimic_lies_after_today(tmp_path, capsys):
    init(tmp_path, str(MIMIC), "mimic-iv-ed")
    check(tmp_path, None)
    assert re.search(SHIFTED, capsys.readouterr().out)


@pytest.mark.parametrize(("as_of", "cause"), [(None, SHIFTED), ("2202-01-01", "1 in train.* needed: 20 in train")])
def test_the_mimic_demo_has_too_few_events_to_train(tmp_path, as_of, cause):
    init(tmp_path, str(MIMIC), "mimic-iv-ed")
    with pytest.raises(EdriskError, match=f"too few events to train.*{cause}") as refusal:
        train(tmp_path, as_of)
    assert refusal.value.exit_code == 2
    assert not list(tmp_path.glob("models/*"))
