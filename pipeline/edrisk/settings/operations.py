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
    """The table [schedule]: when Airflow starts each kind of run, and its retries and time limits."""

    nightly_at: time = time(2)
    # Either of these starts the nights in place of `nightly_at`.
    nightly: Cron | None = None
    nightly_assets: tuple[Annotated[str, Field(min_length=1)], ...] = ()
    train: Cron = "0 4 * * 0"
    monitor: Cron = "0 7 * * *"
    retries: int = Field(default=3, ge=0, le=10)
    retry_delay: Duration = timedelta(minutes=2)
    night_time_limit: Span = timedelta(minutes=30)
    training_time_limit: Span = timedelta(hours=6)
    training_tasks: int = Field(default=1, ge=1)
    training_queue: str | None = None
    overlap_wait: Duration = timedelta(minutes=10)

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
    """The table [watch]. `every` says that the site scores this often with `edrisk watch`, beside its nights."""

    every: Annotated[Duration, Field(ge=timedelta(minutes=1), le=LONGEST_INTERVAL)] | None = None


class Readiness(Section):
    """`query` gives one value: the time through which the warehouse is loaded, or whether it is."""

    query: str = Field(min_length=1)
    deadline: Duration = timedelta(hours=4)
    every: Span = timedelta(minutes=5)


class Retention(Section):
    """The table [retention]: the age at which each kind of output is deleted. Without one, it is kept for ever."""

    risks: Age | None = None
    run_records: Age | None = None
    unpromoted_models: Age | None = None
