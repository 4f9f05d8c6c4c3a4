"""When runs start, and how long what they leave is kept."""

from datetime import time

from edrisk.settings.base import Section


class Schedule(Section):
    nightly_at: time = time(2)


class Retention(Section):
    pass
