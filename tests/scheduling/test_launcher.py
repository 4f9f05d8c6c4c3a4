import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.watch.ticks import has_ended, until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("airflow_home")]
FIRST, MIDDLE, LAST, ONLY = (False, True), (True, True), (True, False), (False, False)
# The worker's process id, and its server's if it has one.
FAMILY = "return os.getpid(), psutil.Process().parent().ppid()"


def interpreter(folder, before=""):
    """Stands in for another environment's Python: it has one action, which runs any code. No library is imported."""
    script = folder / "python"
    script.write_text(
        f"#!{sys.executable}\n"
        "import logging, os, psutil, sys, time, types\n"
        "from edrisk.core.errors import *\n"
        "from edrisk.scheduling import fork_server\n"
        "def probe(workspace, body):\n"
        "    exec(f'def run(): {body}', scope := dict(globals()))\n"
        "    return scope['run']()\n"
        "sys.modules['edrisk.scheduling.actions'] = types.SimpleNamespace(probe=probe)\n"
        "preload, fork_server._preload = fork_server._preload, lambda *_: None\n"
        f"{before}\n"
        "del sys.argv[1:5]\n"
        "fork_server.main()\n"
    )
    script.chmod(0o700)
    return str(script)


@pytest.fixture
def addresses(monkeypatch):
    """A server ends when its address is removed. A test's own folder would be too long for one."""
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setattr(tempfile, "tempdir", folder)
        yield Path(folder, f"edrisk-tasks-{os.getuid()}")


@pytest.fixture
def launch(tmp_path, addresses):
    from edrisk.scheduling.launcher import Launcher, Position

    launcher = Launcher(tmp_path, interpreter(tmp_path))
    return lambda body, place, *more, run="a": launcher("probe", Position(run, "night", *place), *more, body=body)


@pytest.fixture(params=["alone", "forked"])
def task(request, launch):
    if request.param == "forked":
        launch("pass", FIRST)
    return lambda body: launch(body, MIDDLE if request.param == "forked" else ONLY)


def test_faults_are_retried_only_if_they_may_pass(task, monkeypatch):
    from airflow.sdk.exceptions import AirflowFailException

    from edrisk.scheduling import launcher

    logged = []
    monkeypatch.setattr(launcher.log, "log", lambda level, _, text: logged.append(text))
    for body, is_retried, message in [
        ("raise GateStop('No labs.')", False, "No labs."),
        ("raise SourceUnavailable('No answer.')", True, "No answer."),
        ("os.write(2, b'Jane Roe'); print('Jane Roe'); int('Jane Roe')", True, "unexpected ValueError"),
        ("os.kill(os.getpid(), 9)", True, "status -9"),
    ]:
        with pytest.raises(launcher.PassingFault if is_retried else AirflowFailException, match=message) as raised:
            task(f"logging.getLogger('edrisk').info('Ours.'); {body}")
        assert "Jane Roe" not in str(raised.value)
    assert logged == 4 * ["Ours."]


def test_an_interpreter_without_edrisk_is_named(launch, tmp_path):
    from edrisk.scheduling.launcher import PassingFault

    (tmp_path / "python").write_text(f"#!{sys.executable} -I\nimport nonesuch")
    with pytest.raises(PassingFault, match=r"python gave no answer.*not installed"):
        launch("pass", FIRST)


def test_a_worker_gets_its_own_connections_and_none_of_airflows_settings(launch, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_DWH", "postgres://reader:s3cret@dwh/ed")
    monkeypatch.setenv("_AIRFLOW__STARTUP_MSG", "a token")
    body = "return [name for name in os.environ if 'AIRFLOW_' in name or 's3cret' in os.environ[name]]"
    seen = [launch(body, FIRST, ["dwh"]), launch(body, MIDDLE), launch(body, LAST, ["dwh"])]
    assert seen == [["EDRISK_CONNECTION_DWH"], [], ["EDRISK_CONNECTION_DWH"]]


def test_a_time_limit_ends_the_worker(task, tmp_path):
    def ring(*_):
        raise TimeoutError

    note, previous = tmp_path / "pid", signal.signal(signal.SIGUSR1, ring)
    ring_here = f"os.kill({os.getpid()}, {signal.SIGUSR1:d})"
    try:
        with pytest.raises(TimeoutError):
            # The sum holds the interpreter's lock.
            task(f"print(os.getpid(), file=open('{note}', 'w'), flush=True); {ring_here}; sum(range(10**15))")
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert not psutil.pid_exists(int(note.read_text()))


def test_the_worker_dies_with_its_task(tmp_path):
    request = {"action": "probe", "environment": {}, "arguments": {"body": "time.sleep(600)"}}
    task, far_end = socket.socketpair()
    with far_end, task, task.makefile() as lines:
        task.sendall(json.dumps(request).encode() + b"\n")
        task.shutdown(socket.SHUT_WR)
        subprocess.run([interpreter(tmp_path), *"----", tmp_path], stdin=far_end, timeout=60, check=True)
        assert [json.loads(next(lines)) for _ in range(2)][-1] == {"status": -9}


def test_a_runs_server_is_shared_is_replaced_if_killed_and_ends_with_the_run(launch, addresses, tmp_path):
    interpreter(tmp_path, "fork_server._Server._stand_in = lambda _: fork_server.suppress()")
    launch("pass", FIRST)
    (one, server), (other, same) = launch(FAMILY, MIDDLE), launch(FAMILY, MIDDLE)
    assert one != other
    assert server == same != os.getpid()
    assert has_ended(one)
    assert launch(FAMILY, ONLY, run="another")[1] == os.getpid()

    os.kill(server, signal.SIGKILL)
    until(lambda: has_ended(server))
    assert launch(FAMILY, MIDDLE)[1] == os.getpid()
    _, successor = launch(FAMILY, MIDDLE)
    assert successor not in (server, os.getpid())
    launch("pass", LAST)
    until(lambda: has_ended(successor), 10)
    assert not any(addresses.iterdir())


def test_tasks_are_served_while_the_later_stages_are_imported(launch, tmp_path):
    go_on = tmp_path / "go on"
    waits = f"stages is fork_server.NIGHT and not os.path.exists({str(go_on)!r})"
    interpreter(tmp_path, f"def load(_, stages):\n    while {waits}: time.sleep(0.01)\nfork_server._preload = load")
    launch("pass", FIRST)
    try:
        _, stand_in = launch(FAMILY, MIDDLE)
        server = psutil.Process(stand_in).ppid()
    finally:
        go_on.touch()
    until(lambda: has_ended(stand_in))
    assert launch(FAMILY, MIDDLE)[1] == server


def test_a_server_ends_when_no_task_comes(launch, addresses, tmp_path):
    bound = tmp_path / "bound"
    interpreter(tmp_path, f"fork_server.LONGEST_IDLE = 0.2\nfork_server._preload = lambda *_: open('{bound}', 'w')")
    launch("pass", FIRST)
    until(bound.exists, 10)
    until(lambda: not any(addresses.iterdir()), 10)


def test_no_server_listens_in_a_folder_that_is_open_to_others(launch, addresses):
    addresses.mkdir()
    addresses.chmod(0o777)
    launch("pass", FIRST)
    assert not any(addresses.iterdir())


def test_a_server_whose_imports_have_started_polars_threads_gives_up(launch, tmp_path):
    sort = "__import__('polars').LazyFrame({'x': range(100_000)}).sort('x', descending=True).collect()"
    interpreter(tmp_path, f"fork_server._preload = lambda root, _: ({sort}, preload(root, ()))")
    launch("pass", FIRST)
    assert launch(FAMILY, LAST)[1] == os.getpid()


def test_the_libraries_work_in_a_fork_of_the_server(launch, tmp_path):
    """If this fails, some module may now compute as it is imported, and no task is spared its imports."""
    stages = "fork_server.NIGHT + fork_server.TRAIN"
    interpreter(tmp_path, f"fork_server._preload = lambda root, _: preload(root, {stages})")
    launch("pass", FIRST)
    body = """(
        __import__('signal').alarm(60),
        sys.modules['great_expectations'],
        pl := sys.modules['polars'],
        rows := pl.LazyFrame({'x': range(100_000)}).sort('x', descending=True).collect(),
        sys.modules['lightgbm'].LGBMRegressor(n_estimators=2, n_jobs=2).fit(rows.to_numpy(), rows['x'].to_numpy()),
        sys.modules['duckdb'].connect().from_arrow(rows.to_arrow()).max('x').fetchall()[0],
    )[-1]"""
    assert launch(f"return {body}", LAST) == [99_999]
