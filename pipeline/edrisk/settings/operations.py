"""When runs start, and how long what they leave is kept. Airflow's own interpreter reads this, with pydantic alone."""

import re
from datetime import time, timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from edrisk.settings.base import Duration, Section

MANUAL = "manual"
LONGEST_INTERVAL = timedelta(hours=12)


def _cron(text: str) -> str:
    if not re.fullmatch(rf"{MANUAL}|@(hourly|daily|weekly|monthly|quarterly|yearly)|[\d*]\S*( +\S+){{4}}", text):
        raise ValueError(f'{text!r} is not a schedule; write five cron fields, such as "0 4 * * 0", or "{MANUAL}"')
    return text


Cron = Annotated[str, AfterValidator(_cron)]
Span = Annotated[Duration, Field(gt=timedelta(0))]
# A night's window reaches back a week, to the last one that was published.
Age = Annotated[Duration, Field(ge=timedelta(days=7))]


class Schedule(Section):
    """When Airflow starts each kind of run, on the clock of `timezone`. A cron expression may also be `manual`."""

    nightly_at: time = time(2)
    """When the nightly run is due. Backfills and the model report's replay use it too. A time that a daylight-saving
    change skips or repeats gives one run, at the later instant.
    """
    nightly: Cron | None = None
    """A cron expression that starts the runs in place of `nightly_at`, such as `0 */4 * * *`."""
    nightly_assets: tuple[Annotated[str, Field(min_length=1)], ...] = ()
    """The names of Airflow assets that start a run once all are updated, in place of `nightly_at`."""
    train: Cron = "0 4 * * 0"
    """When a new model is trained."""
    monitor: Cron = "0 7 * * *"
    """When monitoring runs."""
    retries: int = Field(default=3, ge=0, le=10)
    """How often a task is tried again after a lost connection, a full disk, a dead worker, a time limit or an
    unexpected error. A gate's stop and a wrong setting are not retried.
    """
    retry_delay: Duration = timedelta(minutes=2)
    """The wait before the first retry. It doubles each time."""
    night_time_limit: Span = timedelta(minutes=30)
    """The time allowed for each task of a night, and for each tick."""
    training_time_limit: Span = timedelta(hours=6)
    """The time allowed for each task of training or monitoring."""
    training_tasks: int = Field(default=1, ge=1)
    """How many worker slots a training or a monitoring run may take. Nights have a higher priority."""
    training_queue: str | None = None
    """An Airflow queue for training and monitoring."""
    overlap_wait: Duration = timedelta(minutes=10)
    """How long a run waits for another that does the same work, before it refuses. Trainings and backfills never hold
    up a night.
    """

    @property
    def has_several_runs_a_day(self) -> bool:
        """Whether `nightly` names more than one time of day."""
        times = self.nightly.split()[:2] if self.nightly and " " in self.nightly else []
        return self.nightly == "@hourly" or not all(map(str.isdecimal, times))

    @field_validator("nightly_at")
    @classmethod
    def _is_on_the_local_clock(cls, at: time) -> time:
        if at.tzinfo or at.second or at.microsecond:
            raise ValueError('write hours and minutes on the clock of `timezone`, such as "02:00"')
        return at

    @model_validator(mode="after")
    def _starts_nights_one_way(self) -> Self:
        if self.nightly and self.nightly_assets:
            raise ValueError("give only one of nightly and nightly_assets")
        return self


class Watch(Section):
    """How often the site scores between its nights."""

    every: Annotated[Duration, Field(ge=timedelta(minutes=1), le=LONGEST_INTERVAL)] | None = None
    """The interval of `edrisk watch`. Training reads it too and cuts the bands for it, so train again after changing
    it.
    """


class Readiness(Section):
    """Makes Airflow wait until the source is loaded. `edrisk run` does not wait."""

    query: str = Field(min_length=1)
    """A query that gives one value. A time means ready once it has reached the as-of, and so does true or a number
    other than 0. Null or no row means not yet. For a folder it is DuckDB SQL.
    """
    deadline: Duration = timedelta(hours=4)
    """The site's night fails if the source is not ready after this long."""
    every: Span = timedelta(minutes=5)
    """The time between tries. The sensor holds no worker slot meanwhile."""


class Retention(Section):
    """The age at which outputs are deleted, which is at least 7 days. Without one, they are kept for ever.

    Live nights, trainings and the watcher apply it. It deletes nothing in `check/` or at a destination.
    """

    risks: Age | None = None
    """This deletes published risks, with their run records, outcomes, notices and ended alerts. Each site's latest
    night is spared.
    """
    run_records: Age | None = None
    """This deletes the records and pages of runs and ticks, and with them what `edrisk explain`, `model_scores`,
    `contributions` and the held-out scores read. Each site's latest night is spared.
    """
    unpromoted_models: Age | None = None
    """This deletes versions that were never promoted, except the newest."""
