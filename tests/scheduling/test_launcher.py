import json
import signal
import subprocess
import sys

import psutil
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("airflow_home")]


def interpreter(folder, body):
    """Stands in for another environment's Python: it runs the worker, with one more action."""
    script = folder / "python"
    script.write_text(
        f"#!{sys.executable}\n"
        "import logging, os, time\n"
        "from edrisk.core.errors import *\n"
        "from edrisk.scheduling import actions, worker\n"
        f"def probe(workspace): {body}\n"
        "actions.probe = probe\n"
        "worker.main()\n"
    )
    script.chmod(0o700)
    return str(script)


def launch(folder, body):
    from edrisk.scheduling.launcher import Launcher

    return Launcher(folder, interpreter(folder, body))("probe")


@pytest.mark.parametrize(
    ("body", "is_retried", "message"),
    [
        ("raise GateStop('No labs.')", False, "No labs."),
        ("raise SourceUnavailable('No answer.')", True, "No answer."),
        ("os.write(2, b'Jane Roe'); print('Jane Roe'); int('Jane Roe')", True, "unexpected ValueError"),
        ("os.kill(os.getpid(), 9)", True, "status -9"),
    ],
)
def test_faults_are_retried_only_if_they_may_pass(tmp_path, monkeypatch, body, is_retried, message):
    from airflow.sdk.exceptions import AirflowFailException

    from edrisk.scheduling import launcher

    logged = []
    monkeypatch.setattr(launcher.log, "log", lambda level, _, text: logged.append(text))
    with pytest.raises(launcher.PassingFault if is_retried else AirflowFailException, match=message) as raised:
        launch(tmp_path, f"logging.getLogger('edrisk').info('Ours.'); {body}")
    assert logged == ["Ours."]
    assert "Jane Roe" not in str(raised.value)


def test_the_worker_gets_none_of_airflows_settings(tmp_path):
    assert launch(tmp_path, "return [name for name in os.environ if 'AIRFLOW_' in name]") == []


def test_a_time_limit_ends_the_worker(tmp_path):
    def ring(*_):
        raise TimeoutError

    before, previous = psutil.Process().children(), signal.signal(signal.SIGUSR1, ring)
    try:
        with pytest.raises(TimeoutError):
            launch(tmp_path, f"os.kill(os.getppid(), {signal.SIGUSR1:d}); time.sleep(600)")
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert psutil.Process().children() == before


def test_the_worker_dies_with_its_task(tmp_path):
    request = json.dumps({"action": "probe", "workspace": str(tmp_path), "arguments": {}})
    # `run` closes stdin, as the death of a task does.
    ended = subprocess.run([interpreter(tmp_path, "time.sleep(600)")], input=f"{request}\n", text=True, timeout=60)
    assert ended.returncode == 1
