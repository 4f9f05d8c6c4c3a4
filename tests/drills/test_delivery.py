"""Kills and outages of the delivery, both servers and the receiver lose no alert and double no row."""

import random
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager
from datetime import timedelta
from functools import partial

import pytest
import sqlalchemy as sa

from edrisk.analysts.query import query
from edrisk.commands.night import night
from edrisk.workspace import alerts
from tests.delivery.receiver import SECRET, Receiver
from tests.delivery.ward import add_destination, assert_equals_the_views, deliver, rows, run
from tests.demo_site import LAST_NIGHT
from tests.drills.delivery_child import killed_before, with_secret
from tests.drills.test_kills import kill, start
from tests.servers import PROCESSES
from tests.stored_runs import bare_workspace, day

pytestmark = pytest.mark.drill
N_FAULTS, N_VISITS = 50, 150
# One statement sees one state. Every run has N_VISITS rows and opens an alert.
WHOLE = f"""SELECT
    (SELECT count(*) FROM edrisk_current_risks) = {N_VISITS},
    (SELECT count(*) FROM edrisk_current_risks JOIN edrisk_site_status USING (site, as_of)) = {N_VISITS},
    (SELECT count(*) FROM edrisk_risk_scores JOIN edrisk_site_status USING (site, as_of)) = {N_VISITS},
    (SELECT count(*) FROM edrisk_risk_scores) % {N_VISITS} = 0,
    (SELECT max(opened_at) FROM edrisk_alerts) = (SELECT as_of FROM edrisk_site_status)"""


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", SECRET)
    with closing(Receiver()) as listening:
        yield listening


def add_all(workspace, postgres, mariadb, receiver):
    add_destination(workspace, "postgres", postgres)
    add_destination(workspace, "mariadb", mariadb)
    add_destination(workspace, "pager", receiver.url, 'retries = 0\nfields = ["visit_id"]')


@contextmanager
def reading(urls):
    seen, done = Counter(), threading.Event()

    def read():
        while not done.wait(0.01):
            for url in urls:
                try:
                    seen[url, all(rows(url, WHOLE)[0])] += 1
                except sa.exc.OperationalError:
                    continue

    (reader := threading.Thread(target=read)).start()
    try:
        yield seen
    finally:
        done.set()
        reader.join()


def test_fifty_kills_and_outages(tmp_path, postgres, mariadb, receiver):
    ward, chance, expected = bare_workspace(tmp_path / "ward", ["north"]), random.Random(0), []
    add_all(ward, postgres, mariadb, receiver)

    def publish(number):
        high = {f"{number}-{n}": 0.5 - n / 10 for n in range(3)}
        run(ward, day(0, 3 * number), high | {f"{n:04}": 0.01 for n in range(N_VISITS - len(high))})
        expected.extend(high)

    def outage(go_down, come_back):
        """It begins while a delivery writes."""
        delivery = start(killed_before, "INSERT INTO edrisk_risk_scores", flag, False, ward)
        while delivery.is_alive() and not flag.exists():
            time.sleep(0.001)
        go_down()
        delivery.join()
        come_back()

    def killed(point):
        delivery = start(killed_before, point, flag, True, ward)
        delivery.join()
        assert delivery.exitcode == -9

    def killed_while_posting():
        receiver.answer = lambda _: time.sleep(0.1) or 200
        n_posts = len(receiver.posts)
        assert kill(start(with_secret, deliver, ward), chance.uniform(0, 0.2), lambda: len(receiver.posts) > n_posts)
        time.sleep(0.1)
        receiver.answer = lambda _: 200

    def receiver_down():
        receiver.answer = lambda _: chance.choice([200, 500, 503])
        deliver(ward)
        receiver.close()
        deliver(ward)
        receiver.answer = lambda _: 200
        receiver.start()

    flag, servers = tmp_path / "writing", [PROCESSES[sa.make_url(url).port] for url in (postgres, mariadb)]
    faults = [killed_while_posting, receiver_down, *(partial(outage, each.crash, each.start) for each in servers)]
    faults += [partial(killed, f"INSERT INTO edrisk_{view}") for view in ("current_risks", "alerts", "risk_scores")]
    faults += [partial(killed, file) for file in ("postgres/cursor.json", "mariadb/cursor.json", "pager/sent.json")]
    faults *= N_FAULTS // len(faults)
    chance.shuffle(faults)
    publish(0)
    assert deliver(ward) == {}
    # This MariaDB flushes its log once a second, so each crash also takes back what it had confirmed.
    time.sleep(1.5)
    with reading([postgres, mariadb]) as seen:
        for number, fault in enumerate(faults, 1):
            if number % 10 == 0:
                run(ward, day(0, 3 * number - 1), status="stopped")
                expected += ["site.stopped", "site.recovered"]
            publish(number)
            flag.unlink(missing_ok=True)
            fault()
        assert deliver(ward) == {}

    assert len(faults) == N_FAULTS
    assert set(seen) == {(postgres, True), (mariadb, True)}
    assert min(seen.values()) > 100
    assert_equals_the_views(ward, postgres, mariadb)
    assert rows(postgres, "SELECT count(*) FROM edrisk_risk_scores") == [((N_FAULTS + 1) * N_VISITS,)]
    assert [message.get("visit_id") or message["type"] for message in receiver.messages] == expected
    print(f"{len(expected)} messages, {len(receiver.taken) - len(expected)} repeats, {seen.total()} readings")


def test_runs_that_are_killed_around_their_publication(workspace, postgres, mariadb, receiver):
    add_all(workspace, postgres, mariadb, receiver)
    chance = random.Random(0)
    for hours in range(36, -1, -6):
        as_of = LAST_NIGHT - timedelta(hours=hours)
        running = start(with_secret, night, workspace.root, as_of.isoformat())
        kill(running, chance.uniform(0, 0.1) * hours / 3, partial(workspace.published_at, "main", as_of))
    assert deliver(workspace) == {}
    assert_equals_the_views(workspace, postgres, mariadb)
    notices = alerts.notices(workspace, "main")
    high = query(workspace, "SELECT visit_id, as_of FROM risk_scores WHERE risk_band IN ('high', 'very_high')")
    assert high["as_of"].n_unique() > 3
    assert set(notices["visit_id"]) == set(high["visit_id"])
    assert [message["id"] for message in receiver.messages] == notices["notice_id"].to_list()
