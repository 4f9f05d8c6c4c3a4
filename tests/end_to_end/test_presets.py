import re
from datetime import UTC, datetime

import polars as pl
import pytest

from edrisk.commands.check.command import check
from edrisk.commands.init import create, init
from edrisk.commands.train import train
from edrisk.core.errors import EdriskError
from edrisk.workspace.folder import Workspace
from tests.pipeline import cleaned

SHIFTED = "{0} of {0} visits arrive after the as-of .* pass --as-of {1}"


@pytest.fixture(scope="module")
def clean_site(folder_of, tmp_path_factory):
    def clean(preset, year):
        workspace = Workspace(tmp_path_factory.mktemp("workspace"))
        create(workspace, str(folder_of(preset)), "UTC", source_extra=f'preset = "{preset}"\n')
        return cleaned(workspace, datetime(year, 1, 1, tzinfo=UTC))

    return clean


@pytest.fixture(scope="module")
def mimic(clean_site):
    return clean_site("mimic-iv-ed", 2172)


@pytest.fixture(scope="module")
def first_stay(clean_site):
    """As of before its patient's death, after which a visit has no snapshot."""
    return clean_site("mimic-iv-ed", 2151)


@pytest.fixture(scope="module")
def omop(clean_site):
    return clean_site("omop", 2021)


def numbers(site, visit_id, column="number"):
    return dict(site.values.filter(pl.col("number").is_not_null(), visit_id=visit_id).select("item", column).rows())


def events(site):
    return {visit_id: visit["event_at"] for visit_id, visit in site.visits.items() if visit["event_at"]}


def test_mimics_venous_gases_are_kept_apart_from_the_arterial(first_stay, mimic):
    both, mixed = numbers(first_stay, "11"), numbers(mimic, "21")
    assert (both["pao2"], both["pao2 (venous)"], numbers(first_stay, "11", "lowest")["pao2"]) == (92, 31, 92)
    assert mixed["pao2 (venous)"] == 38
    assert "pao2" not in mixed


def test_a_venous_lactate_and_results_in_comments_reach_a_snapshot(mimic):
    found = numbers(mimic, "21")
    assert (found["lactate"], found["troponin t"], found["glucose"]) == pytest.approx((6.1, 10, 27.75), abs=0.1)


def test_mimics_values_reach_a_snapshot_in_standard_units(first_stay, mimic):
    found = numbers(first_stay, "11")
    assert (found["temperature"], found["creatinine"]) == pytest.approx((37, 221), abs=0.1)
    assert (numbers(first_stay, "11", "first")["heart rate"], found["heart rate"]) == (88, 121)
    assert numbers(mimic, "21")["temperature"] == 37.5


def test_mimics_events_are_deaths_in_the_department_and_on_the_ward(mimic):
    found = events(mimic)
    assert (found["12"], found["31"]) == (datetime(2153, 6, 2, 20), datetime(2171, 9, 5, 12, 30))
    assert found.keys() == {"11", "12", "31", "41", "51", "61", "71"}


def test_omops_concepts_are_read_as_the_vocabularys_items(omop):
    expected = {"potassium": 5.9, "troponin t": 10, "lactate": 4.2, "heart rate": 118, "oxygen saturation": 91}
    assert numbers(omop, "10") == pytest.approx(expected)


def test_omops_open_visits_are_present_with_their_saturation(omop):
    assert [omop.statuses[visit] for visit in ("91", "92", "93")] == ["in_department", "in_department", "departed"]
    assert (numbers(omop, "91"), numbers(omop, "92")["sao2"]) == ({"oxygen saturation": 82, "gcs": 6}, 94)


def test_omops_intubations_cpr_and_deaths_are_events_and_other_procedures_are_not(omop):
    death = datetime(2020, 5, 2, 23, 59, 59)
    rescues = {visit: datetime(2020, 7, day, 12) for day, visit in enumerate(["40", "50", "60", "70", "80"], start=1)}
    # A visit's event is the patient's first since its arrival, so the earlier visit of the one who died has it too.
    assert events(omop) == {"20": death, "21": death} | rescues


@pytest.mark.parametrize(
    ("preset", "origin", "as_of", "visits"),
    [
        ("mimic-iv-ed", "invented", "2172-01-01", 8),
        ("mimic-iv-ed", "public", "2202-01-01", 222),
        ("omop", "invented", None, 11),
        ("omop", "public", None, 56),
    ],
)
def test_a_preset_passes_check_and_builds_snapshots(tmp_path, capsys, folder_of, preset, origin, as_of, visits):
    init(tmp_path, str(folder_of(preset, origin)), preset)
    check(tmp_path, as_of)
    text = capsys.readouterr().out
    assert re.search(rf"emg_visit .* {visits} +{visits} +0 +0\n", text)
    assert 0.9 * visits < int(re.search(r"\n30m +(\d+)", text)[1]) <= visits
    assert "do not add up" not in text


def test_check_says_that_mimic_lies_after_today(tmp_path, capsys, folder_of):
    init(tmp_path, str(folder_of("mimic-iv-ed")), "mimic-iv-ed")
    check(tmp_path, None)
    assert re.search(SHIFTED.format(8, "2172-01-01"), capsys.readouterr().out)


def test_mimic_has_nothing_to_train_on_today(tmp_path, folder_of):
    init(tmp_path, str(folder_of("mimic-iv-ed", "invented")), "mimic-iv-ed")
    with pytest.raises(EdriskError, match=f"nothing to train on.*{SHIFTED.format(8, '2172-01-01')}") as refusal:
        train(tmp_path, None)
    assert refusal.value.exit_code == 2
    assert not list(tmp_path.glob("models/*"))


@pytest.mark.parametrize(("origin", "as_of"), [("invented", "2172-01-01"), ("public", "2202-01-01")])
def test_a_sample_of_mimic_gives_a_provisional_model(tmp_path, capsys, folder_of, origin, as_of):
    init(tmp_path, str(folder_of("mimic-iv-ed", origin)), "mimic-iv-ed")
    # Nearly all of the invented patients die, which a training rightly refuses.
    with (tmp_path / "edrisk.toml").open("a") as config:
        config.write('\n[sources.main.leave_out.untimed_deaths]\nwhere = "age = 60"\n')
    train(tmp_path, as_of)
    assert re.search(r"(?s)is provisional.*waits for approval", capsys.readouterr().out)
