import pytest

from edrisk.core.errors import EdriskError
from tests.snapshots.timeline import Timeline


@pytest.mark.parametrize("rounded", ["1.23457E+11", "1,23457E+11", "2E+15"])
def test_ids_that_a_spreadsheet_rounded_are_refused(rounded, tmp_path):
    world = Timeline()
    for visit in ("V1", "V2", "V3"):
        world.visit(visit, arrived=0, departed=5, patient=rounded)
    with pytest.raises(EdriskError, match=r"emg_visit\.patient_id has 3 id.*spreadsheet"):
        world.snapshots(tmp_path)


def test_an_id_that_merely_holds_an_e_is_kept(tmp_path):
    world = Timeline()
    world.visit("V1", arrived=0, departed=5, patient="1E11")
    assert set(world.snapshots(tmp_path).rows["patient_id"]) == {"1E11"}
