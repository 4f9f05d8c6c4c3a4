from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from edrisk.evaluation.alerts import Trigger
from edrisk.evaluation.staff_alerts import staff_alerts

NIGHT = datetime(2026, 1, 2, 2, tzinfo=UTC)
# The model alerts on a, b and c. No run reached g before its event.
PATIENTS = """visit_id,sex,age,risk,news2,triage_level,has_event
a,F,85,0.5,9,,true
b,M,85,0.5,6,,true
c,M,30,0.5,6,,false
d,F,30,0.1,6,,false
e,F,30,0.1,6,2,false
f,,,0.1,,,true
g,M,5,,,,true"""


def test_the_usual_scores_get_the_models_number_of_alerts_and_groups_add_up():
    visits = pl.read_csv(PATIENTS.encode()).with_columns(
        site=pl.lit("main"),
        patient_id="visit_id",
        as_of=NIGHT,
        arrived_at=NIGHT - timedelta(hours=1),
        event_at=pl.when("has_event").then(NIGHT + timedelta(hours=1)),
    )
    found = staff_alerts(visits.drop_nulls("risk"), visits, Trigger(pl.col("risk") > 0.2), timedelta(hours=1), 0)
    news2, triage = found["at_same_alerts"]
    # NEWS2 takes a, and draws two of the four who have 6 points, so it has an even chance of b.
    assert (news2["n_alerts"], news2["n_caught"], news2["n_true"]) == (3, 1.5, 1.5)
    assert news2["lead"].value == pytest.approx(0.5 / 4)
    assert (triage["n_alerts"], triage["n_caught"]) == (1, 0)
    # Visits, events, those caught, alerts and true alerts.
    assert [tuple(group.values()) for group in found["groups"]["age"]] == [
        ("18 to 44", 3, 0, 0, 1, 0),
        ("80 and over", 2, 2, 2, 2, 2),
        ("not recorded", 1, 1, 0, 0, 0),
        ("under 18", 1, 1, 0, 0, 0),
    ]
