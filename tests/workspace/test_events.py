from datetime import datetime, timedelta

import polars as pl
import pytest

from edrisk.analysts.query import query
from tests.demo_site import LAST_NIGHT, run_night

pytestmark = pytest.mark.slow


@pytest.mark.drill
def test_the_view_has_each_event_once_follows_a_correction_and_forgets_nothing_in_a_backfill(workspace):
    path, night = workspace.root / "warehouse" / "emg_order.parquet", LAST_NIGHT.replace(tzinfo=None)
    orders, visits = pl.read_parquet(path), pl.read_parquet(path.with_name("emg_visit.parquet"))
    trained = query(workspace, "FROM events")
    assert trained["visit_id"].is_unique().all()
    cases = query(workspace, "SELECT DISTINCT patient_id, event_at FROM test_scores WHERE has_event")
    assert len(cases) > 5
    assert cases.join(trained, on=["patient_id", "event_at"], how="anti").is_empty()

    present = run_night(workspace).filter(status="in_department")["visit_id"]
    visit = visits.filter(
        pl.col("visit_id").is_in(present.implode()), pl.col("arrived_at") < night - timedelta(hours=1)
    )
    visit_id = visit["visit_id"][0]
    records = [("CPR started", 20), ("Defibrillation 200 J", 18), ("Pronounced dead", 1)]
    added = pl.DataFrame(
        {"order_id": f"x{n}", "visit_id": visit_id, "ordered_at": night - timedelta(minutes=n), "clinical_record": text}
        for text, n in records
    )
    pl.concat([orders, added], how="diagonal_relaxed").write_parquet(path)

    def its_events():
        found = query(
            workspace, f"SELECT kind, event_at::TIMESTAMP, died_at::TIMESTAMP FROM events WHERE visit_id = '{visit_id}'"
        )
        return found.rows()

    run_night(workspace)
    assert its_events() == [("rescue", datetime(2026, 3, 1, 1, 40), datetime(2026, 3, 1, 1, 59))]
    run_night(workspace, LAST_NIGHT - timedelta(minutes=30))
    assert len(its_events()) == 1
    orders.write_parquet(path)
    run_night(workspace)
    assert its_events() == []
    assert trained.join(query(workspace, "FROM events"), on="visit_id", how="anti").is_empty()
