"""The views that analysts query, each with the schema that documents it."""

import polars as pl

from edrisk.schemas.alerts import Alerts, PatientColumns
from edrisk.schemas.frames import (
    BANDS,
    STATUSES,
    Frame,
    ModelScores,
    ReplayedScores,
    RiskScores,
    TestScores,
    Time,
    always,
    maybe,
)

RUN_STATUSES = ("published", "trained", "stopped", "failed")
_WAIVED = "Checks that the newest published night failed under a waiver. Above 0, its risks may be too low."


class DatedRiskScores(RiskScores):
    """A row per site, as-of and visit: everything that stands published."""

    score_date: pl.Date = always("The as-of's date at the site. A filter on it skips the other nights' files.")


class _NewestRisks(DatedRiskScores):
    age_hours: float = always("Hours from the as-of to the time of your query.")
    last_run_status: str = maybe("`published`, or `stopped` or `failed` if newer risks were withheld.")
    last_run_id: str = maybe("That run. Null, like its status, if its record has been deleted.")
    n_waived: pl.Int64 = maybe(_WAIVED)


class CurrentRisks(PatientColumns, _NewestRisks):
    """Each site's newest risks, which are old after a stopped run: see `age_hours`. A site's `show_columns` follow."""


class SiteStatus(Frame):
    """A row per site, also one that has published nothing yet or had no visits."""

    site: str = always("The source's name in edrisk.toml.")
    as_of: Time = maybe("The newest published as-of.")
    age_hours: float = maybe("Hours from that as-of to the time of your query.")
    last_run_id: str = maybe("The last run for that as-of or a later one. Filling a gap does not count as later.")
    last_run_as_of: Time = maybe("Its as-of.")
    last_run_status: str = maybe("`published`, `stopped` or `failed`.", isin=RUN_STATUSES)
    last_run_message: str = maybe("Why it stopped or failed.")
    n_waived: pl.Int64 = maybe(_WAIVED)


class VisitHistory(Frame):
    """A visit's risk over time: a row per visit and night or tick."""

    site: str = always("The source's name in edrisk.toml.")
    visit_id: str = always("The source's visit id.")
    as_of: Time = always("The run's as-of.")
    status: str = always("`in_department`, `departed`, `event_recorded` or `unscored`.", isin=STATUSES)
    scored_at: Time = maybe("The as-of, or departure.")
    risk: float = maybe("The published risk.")
    risk_change: float = maybe("The risk, less that of the visit's previous run.")
    risk_band: str = maybe("The published band.", isin=BANDS)
    reason_1: str = maybe("The finding that raised the risk most.")
    model_version: str = always("The folder under models/. A new model can move a risk too.")
    red_flag: str = maybe("The life-threatening values.")
    data_warning: str = maybe("Why the risk may be too low, or why there is none.")


class DailySummary(Frame):
    """A row per site, date and band. A visit counts once a day: by its highest alert, or else by its last score."""

    site: str = always("The source's name in edrisk.toml.")
    score_date: pl.Date = always("The as-of's date at the site.")
    risk_band: str = maybe("Null where there is no risk, or a `low` was not earned.", isin=BANDS)
    n_visits: pl.Int64 = always("Visits.")
    n_in_department: pl.Int64 = always("Of those, the ones still present at the day's last run.")
    n_event_recorded: pl.Int64 = always("Of those, the ones whose event had already happened.")
    mean_risk: float = maybe("The mean risk.")
    expected_events: float = maybe("The sum of the risks.")
    n_unscored: pl.Int64 = always("Of the visits, those whose rows allowed no risk.")
    n_red_flags: pl.Int64 = always("Of the visits, those with a red flag at any run of the day.")
    n_alerts_opened: pl.Int64 = always("The alerts that these visits opened on this date.")


class Outcomes(Frame):
    """A row per night's score, and per hourly score of ticks, whose horizon and recording lag have passed."""

    site: str = always("The source's name in edrisk.toml.")
    as_of: Time = always("The as-of of the run that made the score.")
    visit_id: str = always("The source's visit id.")
    patient_id: str = maybe("The source's patient id.")
    status: str = always("`in_department` or `departed`, when scored.", isin=STATUSES)
    scored_at: Time = always("The start of the horizon.")
    risk: float = always("The published risk.")
    risk_band: str = maybe("The published band.", isin=BANDS)
    has_event: bool = maybe("Whether the patient had an event within the horizon. Null where that is unknown.")
    event_at: Time = maybe("The time of that event.")
    unknown_because: str = maybe(
        "Why `has_event` is null. The event may have come before the score, the source may end before the horizon or "
        "record no events after departure, the outcome may be in doubt, or the visit may have left the source."
    )
    matured_at: Time = always("`scored_at`, plus the model's horizon and recording lag.")
    read_at: Time = always("The as-of at which the source was last read for this score.")
    model_version: str = always("The folder under models/.")
    run_id: str = always("The folder under runs/.")
    run_kind: str = always("`live` or `backfill`. Judge a model by its live scores.", isin=("live", "backfill"))


class Events(Frame):
    """A row per visit with a rescue or death, as the source last showed it to a run, a training or `edrisk monitor`."""

    site: str = always("The source's name in edrisk.toml.")
    visit_id: str = always("The visit under which the event is filed.")
    patient_id: str = maybe("The source's patient id.")
    arrived_at: Time = always("That visit's arrival.")
    departed_at: Time = maybe("Its departure.")
    event_at: Time = always("Its first rescue or death. An arrest before arrival is dated at arrival.")
    kind: str = always("`rescue` or `death`.", isin=("rescue", "death"))
    phrase: str = always("The event rules' phrase that found it, or `is_event`.")
    died_at: Time = maybe("The death, if one is recorded.")
    recorded_at: Time = always("When the source first showed an event of this visit.")
    recorded_through: Time = always("When it showed the latest of the event's records.")


class ShadowScores(ModelScores):
    """What a version that waits for approval made of the published nights. Nobody was shown these risks."""


class PublishedContributions(Frame):
    """A row per published score and input of its champion. A score's rows sum to the log-odds of its risk.

    A score has about a thousand rows, so filter on `score_date`, `as_of` or `run_id`. A join alone does not narrow it.
    Contributions come from the coefficients of linear parts and from TreeSHAP for trees. Other models are explained by
    changing one input at a time from its mean to the patient's value, in both column orders.
    """

    site: str = always("The source's name in edrisk.toml.")
    as_of: Time = always("The run's as-of.")
    visit_id: str = always("The source's visit id.")
    subject: str = always("The input: `item:…`, `checks:…`, `term:…`, `system:…`, `baseline`, or one such as `age`.")
    description: str = always("The input in words, with its value, as the night wrote it.")
    contribution: float = always("What it added to the log-odds. Above 0 raises the risk.")
    model: str = always("The champion's name.")
    model_version: str = always("The folder under models/.")
    run_id: str = always("The folder under runs/.")
    score_date: pl.Date = always("The as-of's date at the site. A filter on it skips the other nights' files.")


class Runs(Frame):
    """A row per night, tick or training, also one that a rerun has replaced."""

    run_id: str = always("The folder under runs/.")
    kind: str = always("`live`, `backfill` or `train`.")
    site: str = maybe("The night's site. Null for a training, which pools the sites.")
    as_of: Time = always("The run's as-of.")
    status: str = always("`published`, `trained`, `stopped` by a gate, or `failed`.", isin=RUN_STATUSES)
    message: str = maybe("Why it stopped or failed.")
    model_version: str = maybe("The model that a night pinned.")
    started_at: Time = always("When it started.")
    finished_at: Time = always("When its record was written.")
    n_waived: pl.Int64 = always("Failed checks that were waived, in the gates that it passed.")
    is_tick: bool = always("Whether it is a run of `edrisk watch`, which has no folder under runs/.")


class GateResults(Frame):
    """A row per run and check."""

    run_id: str = always("The folder under runs/.")
    site: str = maybe("The site that was checked. Null for the pooled data of a training.")
    gate: str = always("The gate.")
    check_name: str = always("The check, as `--waive` takes it.")
    severity: str = always("`critical` stops a run; anything else does not.")
    has_passed: bool = always("Whether it passed. A waived failure is still a failure.")
    seen: str = maybe("What was seen.")
    why: str = maybe("Why the check matters.")
    remedy: str = maybe("What to do when it fails.")
    waived_by: str = maybe("Who waived it.")
    waiver_reason: str = maybe("Why.")
    waived_until: str = maybe("The waiver's last day. Null for a waiver of one run.")


VIEWS: dict[str, type[Frame]] = {
    "risk_scores": DatedRiskScores,
    "current_risks": CurrentRisks,
    "alerts": Alerts,
    "site_status": SiteStatus,
    "visit_history": VisitHistory,
    "daily_summary": DailySummary,
    "outcomes": Outcomes,
    "model_scores": ModelScores,
    "shadow_scores": ShadowScores,
    "contributions": PublishedContributions,
    "events": Events,
    "test_scores": TestScores,
    "replayed_scores": ReplayedScores,
    "runs": Runs,
    "gate_results": GateResults,
}
