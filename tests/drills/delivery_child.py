"""A delivery that is killed at an exact point. Only for a child process."""

import os
import signal

import sqlalchemy as sa

from tests.delivery.receiver import SECRET
from tests.delivery.ward import deliver
from tests.drills.kill_points import before_rename


def with_secret(function, *arguments):
    """A child has the environment of the fork server, not that of its test."""
    os.environ["HOOK_SECRET"] = SECRET
    function(*arguments)


def killed_before(point, flag, dies, workspace):
    """`point` is the start of a statement, or a file that is renamed into place. At a statement, `flag` is made."""

    @sa.event.listens_for(sa.Engine, "before_cursor_execute")
    def watch(connection, cursor, statement, *_):
        if statement.startswith(point):
            flag.touch()
            if dies:
                os.kill(os.getpid(), signal.SIGKILL)

    with_secret(before_rename, point, deliver, workspace)
