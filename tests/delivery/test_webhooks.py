import re
from contextlib import closing

import pytest
from examples.receiver import is_genuine

from edrisk.commands.deliver import deliver as command
from edrisk.core.errors import Behind, EdriskError
from edrisk.delivery import dispatch
from edrisk.workspace import alerts
from edrisk.workspace.deliveries import read_status
from tests.delivery.receiver import SECRET, Receiver, write_certificate
from tests.delivery.ward import add_destination, deliver, edit_settings, front_page, run
from tests.stored_runs import check, day

WITH_VISIT = 'retries = 0\nfields = ["visit_id"]'


def told(receiver):
    return [message.get("visit_id") or message["type"] for message in receiver.taken]


def test_a_notice_is_posted_once_signed_and_without_the_patient(ward, receiver, monkeypatch):
    with closing(Receiver()) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        add_destination(ward, "pager", receiver.url)
        run(ward, day(1), {"v1": 0.25, "v2": 0.01})
        assert deliver(ward) == deliver(ward) == {}
    notice = alerts.notices(ward, "north").row(0, named=True)
    expected = {"id": notice["notice_id"], "type": "alert.opened", "alert_id": notice["alert_id"], "site": "north"}
    assert receiver.taken == [expected | {"as_of": "2026-01-02T02:00:00+00:00", "risk": 0.25, "risk_band": "high"}]
    ((path, headers, body),) = receiver.posts
    assert (path, headers["webhook-id"], proxy.posts) == ("/hook?token=t0ken", notice["notice_id"], [])

    assert is_genuine(headers, body, SECRET)
    assert not is_genuine(headers, body.replace(b"0.25", b"0.05"), SECRET)


def test_a_new_webhook_gets_the_next_runs_alerts_with_its_fields_and_no_history_or_backfill(ward, receiver):
    run(ward, day(1), {"before": 0.2})
    add_destination(ward, "pager", receiver.url, 'fields = ["visit_id", "complaint", "age", "arrived_at"]')
    run(ward, day(2), {"007": 0.2})
    run(ward, day(0), {"old": 0.2}, kind="backfill")
    run(ward, day(3), {"newer": 0.2}, kind="backfill")
    run(ward, day(4), kind="backfill", status="stopped")
    deliver(ward)
    (message,) = receiver.taken
    fields = {"visit_id": "007", "complaint": "胸痛 'x' 100%", "age": 54.3, "arrived_at": day(2).isoformat()}
    assert message == {"id": message["id"], "type": "alert.opened", **fields}


def test_after_an_outage_alerts_and_stops_come_in_order_and_a_repeated_stop_once(ward, receiver):
    add_destination(ward, "pager", receiver.url, WITH_VISIT)
    receiver.answer = lambda _: 503
    run(ward, day(1), {"a": 0.3, "b": 0.2})
    assert deliver(ward) == {"pager": "The receiver answered HTTP 503."}
    since = read_status(ward, "pager").behind_since
    for hours, name in enumerate(["lab_feed", "lab_feed", "census"], 1):
        run(ward, day(1, hours), status="stopped", checks=[check(name, seen=f"For {hours} hours.")])
    run(ward, day(1, 4), {"c": 0.2})
    run(ward, day(0), status="failed")
    run(ward, day(1, 5), status="stopped", checks=[check("census")])
    deliver(ward)
    status = read_status(ward, "pager")
    assert (status.behind_since, status.n_messages, status.blocked_by) == (since, 7, None)
    assert "Messages that wait: fewer than 10." in front_page(ward)
    assert "t0ken" not in front_page(ward)

    receiver.answer = lambda _: 200
    assert deliver(ward) == {}
    assert told(receiver) == ["a", "b", "site.stopped", "site.stopped", "site.recovered", "c", "site.stopped"]
    assert receiver.posts[0][2] == receiver.posts[2][2]
    assert "is behind" not in front_page(ward)
    run(ward, day(1, 6), status="stopped", checks=[check("census")])
    run(ward, day(1, 7), {"c": 0.2})
    deliver(ward)
    assert told(receiver)[7:] == ["site.recovered"]


@pytest.mark.parametrize("status", [422, 307])
def test_a_refused_message_blocks_the_queue_until_it_is_given_up(ward, receiver, status):
    add_destination(ward, "pager", receiver.url, WITH_VISIT)
    receiver.answer = lambda message: status if message["visit_id"] == "b" else 200
    run(ward, day(1), {"a": 0.4, "b": 0.3, "c": 0.2})
    with pytest.raises(Behind, match=f"HTTP {status}"):
        command(ward.root)
    assert (told(receiver), len(receiver.posts)) == (["a"], 2)
    assert "blocks the queue" in front_page(ward)
    with pytest.raises(EdriskError, match="does not block"):
        command(ward.root, skip="another")
    command(ward.root, ["pager"], skip=re.search(r"--skip (\w+)", front_page(ward))[1])
    assert told(receiver) == ["a", "c"]


def test_a_passing_fault_is_retried_and_a_hanging_receiver_given_up(ward, receiver):
    add_destination(ward, "pager", receiver.url, "timeout_seconds = 1")
    answers = iter([429, 200, None])
    receiver.answer = lambda _: next(answers)
    run(ward, day(1), {"a": 0.3, "b": 0.2})
    assert deliver(ward) == {"pager": "The receiver did not answer within 1 s."}
    assert (len(receiver.taken), len(receiver.posts)) == (1, 3)


def test_nothing_is_sent_without_a_trusted_certificate_and_a_secret(ward, monkeypatch):
    with closing(Receiver(write_certificate(ward.root / "ca.pem"))) as receiver:
        add_destination(ward, "pager", receiver.url)
        run(ward, day(1))
        assert "secret_env names is not set" in deliver(ward)["pager"]
        monkeypatch.setenv("HOOK_SECRET", SECRET)
        assert "certificate is not trusted" in deliver(ward)["pager"]
        edit_settings(ward, "retries", 'ca_file = "ca.pem"\nretries')
        edit_settings(ward, "localhost", "127.0.0.1")
        assert "certificate is not trusted" in deliver(ward)["pager"]
        edit_settings(ward, "127.0.0.1", "localhost")
        assert "Nothing was sent" in dispatch.recipient(ward, "pager", ward.settings().deliver["pager"]).check()
        assert receiver.posts == []
        assert deliver(ward) == {}
        assert len(receiver.taken) == 1


def test_a_damaged_cursor_is_shown_and_never_guessed(ward, receiver):
    add_destination(ward, "pager", receiver.url)
    run(ward, day(1))
    (ward.delivery / "pager" / "sent.json").write_text("{")
    assert "sent.json is damaged" in deliver(ward)["pager"]
    assert receiver.posts == []
