"""Airflow's connections, as Airflow itself writes them into URLs, and its mail."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from edrisk.extract.databases.urls import parse_url
from tests.delivery.receiver import write_certificate
from tests.drills.mailbox import mailbox
from tests.listeners import serving_tls

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("airflow_home")]
PLAIN = {"disable_ssl": True, "disable_tls": True}


def uri(conn_type, extra=None, **fields):
    from airflow.sdk import Connection

    return Connection(conn_id="warehouse", conn_type=conn_type, extra=extra and json.dumps(extra), **fields).get_uri()


def parsed(location):
    return parse_url(location, None, base=Path("/srv"), section="s")[0]


def test_extras_of_any_type_become_options():
    extra = {"sslmode": "verify-full", "connect_timeout": 5, "cursor": "dictcursor", "sslcert": None, "role": ""}
    assert parsed(uri("postgres", extra, host="dwh")).query == {"sslmode": "verify-full", "connect_timeout": "5"}
    extra = {"ssl": {"ca": "/ca.pem", "check_hostname": False}}
    assert parsed(uri("mysql", extra, host="dwh")).query == {
        "ssl": "true",
        "ssl_ca": "/ca.pem",
        "ssl_check_hostname": "false",
    }


def test_hosts_and_logins_lose_their_escapes():
    url = parsed(uri("mssql", host="dwh\\CLARITY", login="HOSP\\ed", password="p@ss/%41", schema="ED DW"))
    assert (url.host, url.username, url.password, url.database) == ("dwh\\CLARITY", "HOSP\\ed", "p@ss/%41", "ED DW")
    assert parsed(uri("sqlite", host="/data/ed.db")).database == "/data/ed.db"


def test_a_connection_with_a_number_among_its_extras_opens(postgres):
    from edrisk.extract.databases.urls import open_database

    url, extra = sa.make_url(postgres), {"connect_timeout": 5, "application_name": "night"}
    location = uri("postgres", extra, host=url.host, port=url.port, login=url.username, schema=url.database)
    server = open_database(location, None, base=Path(), schemas=[], timezone="UTC", section="s")
    [batch] = server.read("SELECT current_setting('application_name')", [], "a setting")
    server.close()
    assert batch.item() == "night"


@pytest.fixture
def deploy(tmp_path, monkeypatch):
    """Gives a function that fails a night, and one that runs the daily check of the mail."""

    def run(port, extra=None, notifiers=(), **fields):
        from airflow.sdk.exceptions import AirflowFailException

        from edrisk.scheduling.dags import create_dags

        connection = {"conn_type": "smtp", "host": "localhost", "port": port, "extra": extra or {}, **fields}
        monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", json.dumps(connection))
        monkeypatch.setenv("EDRISK_ALERT_EMAIL", "" if notifiers else "on-call@ed.example, lead@ed.example")
        (tmp_path / "edrisk.toml").write_text('[sources.a]\nlocation = "a"')
        nightly, _, monitor = create_dags(tmp_path, notifiers=notifiers)
        (alert,) = nightly.get_task("sites.clean").on_failure_callback
        task = SimpleNamespace(dag_id=nightly.dag_id, task_id="sites.clean", map_index=0)
        context = {"dag": nightly, "ti": task, "exception": AirflowFailException("No labs.")}
        return lambda: alert(context), monitor.get_task("check_mail").python_callable

    return run


@pytest.mark.parametrize(
    ("extra", "setting", "login", "sender"),
    [
        ({"from_email": "own@ed.example"}, "airflow@ed.example", None, "own@ed.example"),
        ({}, "airflow@ed.example", "login@ed.example", "airflow@ed.example"),
        ({"from_email": ""}, "", "login@ed.example", "login@ed.example"),
        ({}, "", None, "on-call@ed.example"),
    ],
)
def test_a_failure_is_mailed_whoever_names_the_sender(deploy, monkeypatch, extra, setting, login, sender):
    monkeypatch.setenv("AIRFLOW__EMAIL__FROM_EMAIL", setting)
    with mailbox() as (port, messages):
        fail, check = deploy(port, PLAIN | extra, login=login)
        check()
        fail()
    assert [(each["From"], each["Subject"]) for each in messages] == [(sender, "edrisk_nightly failed for a at clean")]


def test_a_notifier_of_ones_own_needs_no_sender(deploy):
    from airflow.providers.smtp.notifications.smtp import SmtpNotifier

    with mailbox() as (port, messages):
        notifier = SmtpNotifier(to=["lead@ed.example"], subject="{{ edrisk_reason }}", html_content="See the report")
        fail, _ = deploy(port, PLAIN, [notifier])
        fail()
    assert [each["Subject"] for each in messages] == ["No labs."]


@pytest.mark.parametrize("kind", ["starttls", "tls"])
def test_a_connection_without_extras_mails_over_tls(deploy, tmp_path, monkeypatch, kind):
    certificate = write_certificate(tmp_path / "localhost.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with mailbox(**{kind: serving_tls(certificate)}) as (port, messages):
        if kind == "tls":
            monkeypatch.setattr("edrisk.scheduling.mail._IMPLICIT_TLS_PORT", port)
        fail, _ = deploy(port)
        fail()
    assert len(messages) == 1


def test_the_daily_check_fails_while_no_mail_could_be_sent(deploy, monkeypatch):
    from airflow.sdk.exceptions import AirflowFailException

    with mailbox() as (port, _), pytest.raises(AirflowFailException, match=r"STARTTLS.*disable_tls"):
        deploy(port)[1]()
    _, check = deploy(port)
    monkeypatch.delenv("AIRFLOW_CONN_SMTP_DEFAULT")
    with pytest.raises(AirflowFailException, match=r"smtp_default .*not found"):
        check()
