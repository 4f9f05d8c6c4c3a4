"""Sex, age, times and who counts, from a file to the clean visits."""

from datetime import UTC, datetime

import pytest

from edrisk.core.errors import EdriskError
from tests.pipeline import cleaned

SEXES = {"M": "M", "f": "F", "male": "M", "Female": "F", "男": "M", "女": "F", "1": "M", "2.0": "F", "9": None}
SEXES |= {"unknown": None, "7": None}
AGES = {"54": 54, "54,5": 54.5, ">89": 90, "3 months": 0.25, "45岁": 45, "４５": 45, "999": None, "old": None}
BIRTHS = {"1971-11-30": 50, "2021-11-30": 0, "2022-05-01": None, "1800-01-01": None}
# Copenhagen's clocks skipped 02:00 to 03:00 on 28 March 2021, and repeated that hour on 31 October.
STAYS = {
    "2021-01-15 12:00|2021-01-15 13:00": ("01-15 11:00", "01-15 12:00"),
    "2021-07-15 12:00|2021-07-15T13:00:00Z": ("07-15 10:00", "07-15 13:00"),
    "2021-07-15T12:00-04:00|15.07.2021 19:00": ("07-15 16:00", "07-15 17:00"),
    "2021-03-28 01:30|2021-03-28 03:30": ("03-28 00:30", "03-28 01:30"),
    "2021-03-28 01:45|2021-03-28 02:30": ("03-28 00:45", "03-28 01:30"),
    "2021-10-31 02:50|2021-10-31 02:10": ("10-31 00:50", "10-31 01:10"),
}


@pytest.fixture(scope="module")
def people(site_of, as_of):
    rows = ["visit_id|patient_id|arrived_at|departed_at|sex|age|birth_date"]
    rows += [f"sex {sex}|P{sex}|2021-11-30 12:00||{sex}|50|" for sex in SEXES]
    rows += [f"age {age}|Q{age}|2021-11-30 12:00||F|{age}|" for age in AGES]
    rows += [f"born {day}|R{day}|2021-11-30 00:30||F||{day}" for day in BIRTHS]
    rows += [f"stay {n}|P|{stay}|F|50|" for n, stay in enumerate(STAYS)]
    settings = 'sex_codes = { 1 = "M", 2 = "F", 9 = "unknown" }'
    return cleaned(site_of(settings, "Europe/Copenhagen", emg_visit="\n".join(rows)), as_of)


def test_sexes(people):
    assert {sex: people.visits[f"sex {sex}"]["sex"] for sex in SEXES} == SEXES


def test_ages(people):
    assert {age: people.visits[f"age {age}"]["age"] for age in AGES} == AGES
    assert {day: people.visits[f"born {day}"]["age"] for day in BIRTHS} == pytest.approx(BIRTHS, abs=0.01)


def test_faulty_fields_are_listed_and_plain_unknowns_are_not(people):
    assert people.rejects.select("row_key", "reason").rows() == [
        ("age 999", "impossible age"),
        ("age old", "unreadable age"),
        ("born 1800-01-01", "unreadable date"),
        ("born 2022-05-01", "impossible value"),
        ("sex 7", "unreadable sex"),
    ]


def test_times_with_and_without_offsets_and_across_clock_changes(people):
    for n, expected in enumerate(STAYS.values()):
        visit = people.visits[f"stay {n}"]
        assert (f"{visit['arrived_at']:%m-%d %H:%M}", f"{visit['departed_at']:%m-%d %H:%M}") == expected


@pytest.mark.parametrize(
    ("settings", "visits", "message"),
    [
        ("", "SECRET|P|2021-11-30 12:00||1|50", "sex_codes"),
        ("", "\n".join(f"SECRET{n // 2}|P{n}|2021-11-30 12:00||F|50" for n in range(20)), "duplicate visit ids"),
        ('leave_out.kids.where = "years < 18"', "SECRET|P|2021-11-30 12:00||F|50", r"leave_out\.kids\.where"),
    ],
)
def test_what_cannot_be_settled_is_refused(site_of, as_of, settings, visits, message):
    with pytest.raises(EdriskError, match=message) as refusal:
        cleaned(site_of(settings, emg_visit=visits), as_of)
    assert "SECRET" not in str(refusal.value)


def test_a_visit_that_nobody_closed_stops_counting(site_of, as_of):
    visits = """
        longest     |A|2021-10-01 00:00|2021-10-03 00:00|F|50
        within twice|B|2021-11-27 00:01|                |F|50
        unclosed    |C|2021-11-27 00:00|                |F|50
        closed later|D|2021-11-20 00:00|2021-12-05 00:00|F|50
        placeholder |E|2021-11-30 20:00|1900-01-01 00:00|F|50
    """
    present = {"within twice": "in_department", "placeholder": "in_department"}
    site = cleaned(site_of(emg_visit=visits), as_of)
    assert site.statuses == {"longest": "departed", **present}
    assert site.visits["unclosed"]["abandoned_at"] == datetime(2021, 12, 1)
    assert site.rejects.select("row_key", "reason").rows() == [("placeholder", "placeholder time")]
    assert set(cleaned(site_of('longest_stay = "30d"', emg_visit=visits), as_of).statuses) == set(site.visits)


def test_a_filter_leaves_a_visit_out_from_when_it_was_known_to_apply(site_of):
    workspace = site_of(
        """
        leave_out.children.where = "age < 18"
        leave_out.minor.where = "triage_level = 5"
        leave_out.comfort.record_contains = ["comfort care", "姑息"]
        """,
        emg_visit="""
            visit_id|patient_id|arrived_at|departed_at|sex|age|triage_level|triaged_at
            child        |A|2021-11-30 10:00||F|17|5|2021-11-30 10:20
            no age       |B|2021-11-30 10:00||F|  |3|2021-11-30 10:20
            minor        |C|2021-11-30 10:00||F|18|5|2021-11-30 10:20
            triaged later|D|2021-11-30 10:00||F|50|5|2021-11-30 12:01
            comfort      |E|2021-11-30 10:00||F|90|2|2021-11-30 10:20
            comfort later|F|2021-11-30 10:00||F|90|2|2021-11-30 10:20
        """,
        emg_order="""
            1|comfort      |2021-11-30 11:00|Comfort Care only
            2|comfort later|2021-11-30 12:01|姑息治疗
        """,
    )
    site = cleaned(workspace, datetime(2021, 11, 30, 12, tzinfo=UTC))
    assert {
        name: (v["left_out_by"], f"{v['left_out_at']:%R}") for name, v in site.visits.items() if v["left_out_at"]
    } == {
        "child": ("children", "10:00"),
        "minor": ("minor", "10:20"),
        "comfort": ("comfort", "11:00"),
    }
    assert set(site.statuses) == {"no age", "triaged later", "comfort later"}
    assert site.visits["triaged later"]["triage_level"] is None
