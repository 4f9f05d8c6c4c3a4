"""Alerts, their notices, and the columns that tell staff which patient is meant."""

import polars as pl

from edrisk.schemas.frames import BANDS, STATUSES, Frame, Time, always, maybe

ENDINGS = ("event", "departed", "settled", "unflagged", "gone")
NOTICE_KINDS = ("opened", "very_high", "red_flag")
# In stored files, this stands before the name of each of a site's `show_columns`.
SHOWN = "shown_"


class PatientColumns(Frame):
    """Who a visit's patient is, as known at an as-of. None of it reaches a report."""

    arrived_at: Time = maybe("Arrival.")
    age: float = maybe("Years at arrival.")
    sex: str = maybe("F or M.", isin=("F", "M"))
    triage_level: float = maybe("1 is the most urgent.")
    complaint: str = maybe("The complaint, as the source wrote it.")


class _OfVisit(Frame):
    visit_id: str = always("The source's visit id.")


class _OfRun(_OfVisit):
    run_id: str = always("The run that saw these values.")


class Patients(PatientColumns, _OfVisit):
    """A row per visit of a run. A site's `show_columns` follow."""

    class Config:
        strict = False


class RunPatients(PatientColumns, _OfRun):
    """The `Patients` of several runs."""


class _Score(Frame):
    site: str = always("The source's name in edrisk.toml.")
    alert_id: str = always("The episode's id. It says nothing of the visit.")
    visit_id: str = always("The source's visit id.")
    patient_id: str = maybe("The source's patient id; null for a patient not yet identified.")
    status: str = always("The visit's status in the row that raised it.", isin=STATUSES)
    risk: float = maybe("That row's risk. Null where a red flag stands without one.")
    risk_band: str = always("Its band: `high` or `very_high`.", isin=BANDS)
    red_flag: str = maybe("Its life-threatening values.")
    data_warning: str = maybe("Why its risk may be too low, or why there is none.")
    reason_1: str = maybe("The finding that raised its risk most.")
    reason_2: str = maybe("The next such finding.")
    reason_3: str = maybe("The third.")
    model_version: str = always("The folder under models/.")
    run_id: str = always("The run that published that row.")


class _Episode(_Score):
    run_kind: str = always("`live` or `backfill`, of that run.", isin=("live", "backfill"))
    opened_at: Time = always("The as-of of the first row at `high` or above.")
    opened_on: pl.Date = always("Its date at the site.")
    notified_at: Time = maybe("The as-of of its first notice. Null if it gave none, as when only backfills saw it.")
    n_notices: pl.Int64 = always("How many notices it gave.")
    peak_risk: float = maybe("The highest risk.")
    peak_band: str = always("The highest band.", isin=BANDS)
    peak_at: Time = always("The as-of of the highest risk.")
    flags: str = maybe("Every item that was flagged during the episode, such as `Potassium high; Lactate`.")
    last_high_at: Time = always("The as-of of its last row at `high` or above, up to its end.")
    last_seen_at: Time = always("The as-of of its last row before the event, or up to the departure.")
    last_band: str = maybe("That row's band.", isin=BANDS)
    ended_at: Time = maybe("The as-of of the run that saw it end.")
    ended_by: str = maybe(
        "`event` or `departed`; `settled` once the patient has been clearly below `high` for `alerts.settle`; `gone` "
        "if a run no longer lists the visit; `unflagged` if an alert from after the event has had no flag for as long.",
        isin=ENDINGS,
    )
    is_open: bool = always("Whether it had not ended at the site's newest run.")
    is_after_event: bool = always("Whether it is a red flag of a patient whose event had already happened.")
    revision: pl.Int64 = always("Rises whenever the row changes, above that of every other row of the site.")


class Alerts(PatientColumns, _Episode):
    """A row per episode: a visit's unbroken time at `high` or above. A site's `show_columns` follow."""


class _Notice(_Score):
    sequence: pl.Int64 = always("Rises through a site's notices, with gaps.")
    notice_id: str = always("The notice's id.")
    kind: str = always("`opened`, `very_high` or `red_flag`.", isin=NOTICE_KINDS)
    as_of: Time = always("The run's as-of.")
    new_flags: str = maybe("The flagged items that no earlier notice had.")


class Notices(PatientColumns, _Notice):
    """A row per thing that staff are to be told. A site's `show_columns` follow."""
