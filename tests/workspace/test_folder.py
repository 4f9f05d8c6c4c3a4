from datetime import UTC, datetime, timedelta

import pytest

from edrisk.workspace.folder import Workspace

START = datetime(2026, 3, 1, tzinfo=UTC)
ZONES = ("Pacific/Kiritimati", "UTC", "Pacific/Pago_Pago")


@pytest.mark.parametrize("most", [1, 3, 28])
def test_the_latest_nights_are_found_in_whichever_zone_they_were_dated(tmp_path, most):
    workspace = Workspace(tmp_path)
    assert workspace.published_before("main", START, most) == {}
    for number, hours in enumerate((0, 5, 11, 22, 23, 24, 30, 47, 200, 203, 213, 215)):
        for site, later in (("main", 0), ("other", 60)):
            path = workspace.risk_file(site, START + timedelta(hours=hours + later), ZONES[number % 3])
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
    every = workspace.published("main")
    for as_of in (START + timedelta(hours=hours) for hours in range(-2, 230)):
        earlier = [(moment, path) for moment, path in sorted(every.items()) if moment < as_of]
        assert list(workspace.published_before("main", as_of, most).items()) == earlier[-most:]
        assert workspace.published_at("main", as_of) == every.get(as_of)
