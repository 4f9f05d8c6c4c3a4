"""Each test runs for a source and for a destination, which have different drivers."""

from contextlib import closing
from datetime import timedelta
from pathlib import Path
from shutil import chown, copy
from uuid import uuid4

import pytest
import sqlalchemy as sa

from edrisk.core.errors import EdriskError
from edrisk.delivery import engines
from edrisk.extract.databases.urls import open_database
from edrisk.extract.databases.waiting import Timeouts
from edrisk.settings.destinations import Destination
from tests.delivery.receiver import write_certificate
from tests.delivery.ward import rows
from tests.listeners import TLS_HELLO, Tds, listening, serving_tls
from tests.servers import PROCESSES, execute, running_postgres

CIPHER = "SHOW SESSION STATUS LIKE 'Ssl_cipher'"


@pytest.fixture(params=["source", "destination"])
def ask(request, monkeypatch):
    """Connects, and gives the last cell of a query's one row."""

    def run(url, sql="SELECT 1", password=None, seconds=30):
        monkeypatch.setenv("LOGIN", password or "")
        variable = password and "LOGIN"
        if request.param == "destination":
            destination = Destination(location=url, password_env=variable, timeout_seconds=seconds)
            with engines.connected("bi", destination, Path()) as connection:
                return connection.execute(sa.text(sql)).one()[-1]
        limits = Timeouts(timedelta(seconds=seconds))
        server = open_database(url, variable, base=Path(), schemas=[], timezone="UTC", section="s", timeouts=limits)
        with closing(server):
            [batch] = server.read(sql, [], "a table")
            return batch.row(0)[-1]

    return run


@pytest.fixture
def certificate(tmp_path):
    return write_certificate(tmp_path / "localhost.pem")


@pytest.mark.parametrize(
    ("rest", "is_tls"),
    [
        ("/ed?protocol=tcps", True),
        ("?sid=ed&protocol=TCPS", True),
        ("/ed?ssl=True", True),
        ("/ed?ssl_server_cert_dn=CN%3Dwarehouse", True),
        ("/ed", False),
    ],
)
def test_oracle_starts_with_a_tls_hello_and_tells_why_it_failed(ask, rest, is_tls):
    pytest.importorskip("oracledb")
    first = []
    with listening(lambda client: first.append(client.recv(9999))) as port, pytest.raises(EdriskError) as caught:
        ask(f"oracle://reader@127.0.0.1:{port}{rest}", password="s3cret")
    assert {sent.startswith(TLS_HELLO) for sent in first} == {is_tls}
    assert ("EOF" if is_tls else "closed the connection") in str(caught.value)


def test_oracle_refuses_an_unknown_certificate(ask, certificate):
    pytest.importorskip("oracledb")
    with (
        listening(lambda client: serving_tls(certificate).wrap_socket(client, server_side=True)) as port,
        pytest.raises(EdriskError, match=r"certificate verify failed.*wallet_location"),
    ):
        ask(f"oracle://reader@127.0.0.1:{port}/ed?protocol=tcps", password="s3cret")


def test_an_oracle_alias_cannot_turn_tls_off(ask, tmp_path):
    pytest.importorskip("oracledb")
    first = []
    with listening(lambda client: first.append(client.recv(9999))) as port:
        entry = "{0}=(DESCRIPTION=(ADDRESS=(PROTOCOL={0})(HOST=127.0.0.1)(PORT={1}))(CONNECT_DATA=(SID=ed)))\n"
        (tmp_path / "tnsnames.ora").write_text(entry.format("tcp", port) + entry.format("tcps", port))
        for alias, fault in (("tcp", "without PROTOCOL=TCPS"), ("tcps", "TLS failed")):
            with pytest.raises(EdriskError, match=fault):
                ask(f"oracle://reader@{alias}?protocol=tcps&config_dir={tmp_path}", password="s3cret")
    assert {sent[:2] for sent in first} == {TLS_HELLO}


@pytest.mark.drill
def test_a_silent_oracle_listener_is_given_up(ask):
    pytest.importorskip("oracledb")
    with listening(lambda client: client.makefile("rb").read()) as port, pytest.raises(EdriskError, match="no answer"):
        ask(f"oracle://reader@127.0.0.1:{port}/ed", password="s3cret", seconds=1)


@pytest.mark.parametrize("options", ["", "Encrypt=True&TrustServerCertificate=True"])
def test_sql_server_gets_no_login_without_tls(ask, sql_server_driver, options):
    with listening(listener := Tds()) as port, pytest.raises(EdriskError, match="TLS failed"):
        ask(f"mssql://reader@127.0.0.1:{port}/ed?{options}", password="s3cret")
    assert listener.logins == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "asking"),
    [
        ("postgres", ["ssl=true", "sslmode=require", "sslrootcert={}", "sslmode=prefer&sslrootcert={}", "sslcert={}"]),
        ("mariadb", ["ssl=True", "ssl-mode=REQUIRED", "ssl_ca={}", "ssl_verify_identity=1", "ssl_cert={}"]),
    ],
)
def test_a_server_without_tls_is_used_only_if_the_url_asks_for_none(ask, request, certificate, kind, asking):
    url = request.getfixturevalue(kind)
    assert ask(url, "SELECT 'in'") == ask(f"{url}?ssl=false", "SELECT 'in'") == "in"
    for options in asking:
        with pytest.raises(EdriskError, match="TLS failed"):
            ask(f"{url}?{options.format(certificate)}")


@pytest.mark.slow
def test_an_option_file_asks_for_tls_too(ask, mariadb, certificate, tmp_path):
    (tmp_path / "my.cnf").write_text(f'[client]\nssl\nssl-ca = "{certificate}"\n')
    with pytest.raises(EdriskError, match="TLS failed"):
        ask(f"{mariadb}?read_default_file={tmp_path}/my.cnf")


@pytest.mark.parametrize(
    ("scheme", "options", "fault"),
    [
        ("postgresql", "sslmode=disable&sslrootcert=ca.pem", "both turns TLS off"),
        ("postgresql", "ssl=false&sslmode=require", "both turns TLS off"),
        ("postgresql", "sslmode=required", "sslmode as one of"),
        ("mysql", "ssl_disabled=true&ssl_ca=ca.pem", "both turns TLS off"),
        ("mysql", "ssl=maybe", "true or false"),
        ("mysql", "ssl=true&ssl=false", "twice"),
        ("mysql", "sslca=ca.pem", "option sslca"),
        ("mysql", "ssl_ca=nonesuch.pem", "No such file"),
        ("oracle", "ssl=true&protocol=tcp", "both turns TLS off"),
    ],
)
def test_a_wrong_option_is_named_and_nothing_is_sent(ask, scheme, options, fault):
    clients = []
    with listening(clients.append) as port, pytest.raises(EdriskError, match=fault):
        ask(f"{scheme}://reader@127.0.0.1:{port}/ed?{options}")
    assert clients == []


@pytest.mark.drill
def test_postgresql_with_tls(ask, certificate, tmp_path):
    with running_postgres() as server:
        url, sql = f"{server}/postgres", "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
        [(data,)] = rows(url, "SHOW data_directory")
        own = Path(copy(certificate, data))
        own.chmod(0o600)
        chown(own, Path(data).owner())
        process = PROCESSES[sa.make_url(url).port]
        process.crash()
        process.start("--ssl=on", f"--ssl_cert_file={own}", f"--ssl_key_file={own}")

        assert ask(url, sql) is True
        assert ask(f"{url}?sslmode=disable", sql) is False
        assert ask(f"{url}?sslmode=verify-ca&sslrootcert={certificate}", sql) is True
        stranger = write_certificate(tmp_path / "stranger.pem")
        # The certificate names localhost, and not its address.
        for options in (f"sslrootcert={certificate}", f"sslmode=prefer&sslrootcert={stranger}"):
            with pytest.raises(EdriskError, match="TLS failed"):
                ask(f"{url}?{options}")


@pytest.mark.drill
def test_mysql_with_tls(ask, mysql, certificate):
    [(data,)] = rows(mysql, "SELECT @@datadir")
    for options in (
        "",
        "ssl=True",
        f"ssl_mode=VERIFY_CA&ssl_ca={data}ca.pem",
        f"ssl_ca={data}ca.pem&ssl_check_hostname=0",
    ):
        assert ask(f"{mysql}?{options}", CIPHER)
    assert not ask(f"{mysql}?ssl=false", CIPHER)
    # MySQL's own certificate names no host.
    for options in (f"ssl_ca={data}ca.pem", f"ssl_mode=VERIFY_CA&ssl_ca={certificate}", "ssl_verify_cert=true"):
        with pytest.raises(EdriskError, match=r"certificate verify failed.*TLS failed"):
            ask(f"{mysql}?{options}")

    reload = "SET GLOBAL ssl_cert = '{}', GLOBAL ssl_key = '{}'"
    execute(mysql, reload.format(certificate, certificate), "ALTER INSTANCE RELOAD TLS")
    try:
        assert ask(f"{mysql.replace('127.0.0.1', 'localhost')}?ssl_ca={certificate}", CIPHER)
    finally:
        execute(mysql, reload.format("server-cert.pem", "server-key.pem"), "ALTER INSTANCE RELOAD TLS")


@pytest.mark.drill
@pytest.mark.parametrize("has_tls", [False, True])
def test_the_first_login_after_mysql_restarts(ask, mysql_server, has_tls):
    user, url = f"u{uuid4().hex[:8]}", sa.make_url(mysql_server)
    execute(mysql_server, f"CREATE USER {user} IDENTIFIED WITH caching_sha2_password BY 'p@ss'")
    process = PROCESSES[url.port]
    process.crash()
    process.start(*[] if has_tls else ["--tls-version="])
    try:
        assert bool(ask(str(url.set(username=user)), CIPHER, password="p@ss")) == has_tls
    finally:
        if not has_tls:
            process.crash()
            process.start()
