"""Deaths that are columns of the visit. A visit in doubt is not trained on, and its row has a warning."""

from datetime import UTC, datetime

import pytest

from edrisk.core.errors import EdriskError
from tests.pipeline import cleaned

LEFT, DIED = "2021-03-14 15:00", "2021-03-16 08:00"
SECTION = '[sources.main.tables.deaths]\npart_of = "emg_visit"\nevent = "death"\n'
OUTCOME = 'columns.outcome = "outcome"\nevent_values = ["Died", 1]\nother_values = ["Home"]\n'
AT_DEPARTURE, AT_DEATH = 'columns.outcome_at = "departed_at"\n', 'columns.event_at = "death"\n'


@pytest.fixture
def verdicts(site_of, as_of):
    """For each row of departure, outcome and time of death: the event's time, "doubt" or None."""

    def judge(settings, rows):
        lines = [f"{n}|P{n}|2021-03-14 10:00|F|50|{'|'.join(row)}" for n, row in enumerate(rows)]
        header = "visit_id|patient_id|arrived_at|sex|age|departed_at|outcome|death"
        visits = cleaned(site_of(SECTION + settings, emg_visit="\n".join([header, *lines])), as_of).visits
        return [
            "doubt" if visit["is_in_doubt"] else visit["event_at"] and f"{visit['event_at']:%Y-%m-%d %H:%M}"
            for visit in (visits[str(n)] for n in range(len(rows)))
        ]

    return judge


def test_an_outcome_counts_at_its_time_and_an_unfamiliar_one_is_no_survivor(verdicts):
    cases = {
        (LEFT, "DIED ", ""): LEFT,
        (LEFT, "1.0", ""): LEFT,
        (LEFT, "home.", ""): None,
        ("", "", ""): None,
        ("", "Died", ""): "doubt",
        ("9999-12-31", "Died", ""): "doubt",
        (LEFT, "Expired", ""): "doubt",
        ("", "Morgue", ""): "doubt",
        (LEFT, "", ""): "doubt",
        ("2022-01-01 10:00", "Expired", ""): None,
        ("2022-01-01 10:00", "Died", ""): None,
    }
    assert verdicts(OUTCOME + AT_DEPARTURE, cases) == list(cases.values())


def test_a_time_of_death_counts_whatever_the_outcome_says(verdicts):
    cases = {
        (LEFT, "Home", DIED): DIED,
        (LEFT, "", DIED): DIED,
        (LEFT, "Died", DIED): DIED,
        (LEFT, "Died", ""): "doubt",
        (LEFT, "", "last week"): "doubt",
        (LEFT, "", "1900-01-01"): "doubt",
        (LEFT, "Home", "1900-01-01"): None,
        (LEFT, "", "9999-12-31"): None,
    }
    assert verdicts(OUTCOME + AT_DEATH, cases) == list(cases.values())


def test_a_site_can_say_what_stands_for_no_death_and_that_it_has_dates_only(verdicts):
    settings = AT_DEATH + 'other_values = ["alive", "1900-01-01"]\ndates_only = true'
    rows = [(LEFT, "", death) for death in ("Alive", "1900-01-01 00:00:00", str(datetime(2021, 3, 14)))]
    assert verdicts(settings, rows) == [None, None, LEFT]


def test_a_death_on_the_day_of_leaving_whose_time_is_unknown_is_no_death_after_departure(verdicts):
    cases = {
        (LEFT, "", "2021-03-14"): LEFT,
        (LEFT, "", "2021-03-14 00:00"): LEFT,
        (LEFT, "", "2021-03-15 00:00:00"): "2021-03-15 23:59",
        (LEFT, "", "2021-03-14 20:00"): "2021-03-14 20:00",
        (LEFT, "", "2021-03-14 20:59:59"): "2021-03-14 20:59",
    }
    assert verdicts(AT_DEATH, cases) == list(cases.values())


def test_a_date_of_death_ends_in_the_zone_of_its_table(site_of, as_of):
    rows = "visit_id|patient_id|arrived_at|sex|age|departed_at|death\n"
    rows += f"1|P|2021-03-14 10:00|F|50|{LEFT}|2021-03-14\n2|Q|2021-03-14 10:00|F|50|{LEFT}|2021-03-15 05:29:59"
    visits = cleaned(site_of(SECTION + AT_DEATH, timezone="Asia/Kolkata", emg_visit=rows), as_of).visits
    assert [str(visits[n]["event_at"]) for n in "12"] == ["2021-03-14 09:30:00", "2021-03-14 23:59:59"]


def test_a_timed_outcome_is_known_before_the_end_of_the_date_of_death(site_of):
    rows = "visit_id|patient_id|arrived_at|sex|age|departed_at|outcome|death\n"
    rows += f"1|P|2021-03-14 10:00|F|50|{LEFT}|Died|2021-03-14"
    site = site_of(SECTION + OUTCOME + AT_DEATH + AT_DEPARTURE, timezone="Asia/Kolkata", emg_visit=rows)
    assert cleaned(site, datetime(2021, 3, 14, 12, tzinfo=UTC)).visits["1"]["event_at"] == datetime(2021, 3, 14, 9, 30)


@pytest.mark.parametrize("charted", [LEFT, "2021-03-14 14:00"])
def test_vitals_dated_at_the_departure_contradict_no_death_and_many_contradictions_stop(site_of, as_of, charted):
    visits = [f"{n}|P{n}|2021-03-14 10:00|F|50|{LEFT}|2021-03-14 12:00" for n in range(10)]
    site = site_of(
        SECTION + AT_DEATH,
        emg_visit="\n".join(["visit_id|patient_id|arrived_at|sex|age|departed_at|death", *visits]),
        emg_observation="\n".join(f"{n}|{charted}|Pulse|80|" for n in range(10)),
    )
    if charted == LEFT:
        assert {visit["event_at"] for visit in cleaned(site, as_of).visits.values()} == {datetime(2021, 3, 14, 12)}
    else:
        with pytest.raises(EdriskError, match="In 10 of 10 visits with a death, vital signs were taken after it"):
            cleaned(site, as_of)


@pytest.mark.parametrize(
    ("settings", "row", "message"),
    [
        (OUTCOME + AT_DEPARTURE, (LEFT, "Expired", ""), 'not listed, such as "Expired"'),
        (OUTCOME + AT_DEATH, (LEFT, "Died", ""), "10 of 11 events have no time"),
        (OUTCOME + AT_DEATH, (LEFT, "Home", LEFT), "name it as outcome_at"),
    ],
)
def test_many_doubts_stop_a_training(verdicts, settings, row, message):
    with pytest.raises(EdriskError, match=message) as refusal:
        verdicts(settings, [*[row] * 10, (LEFT, "Died", DIED), (LEFT, "To Dr Roe", "")])
    assert "Roe" not in str(refusal.value)
