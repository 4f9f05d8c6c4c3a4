"""The shape of edrisk.toml, with its defaults."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from edrisk.core.storage import FormatVersion
from edrisk.settings.base import Duration, Section, Zone, format_duration, parse_duration
from edrisk.settings.destinations import Destination
from edrisk.settings.model_names import MODELS, PUBLISHED, STANDARD
from edrisk.settings.operations import Readiness, Retention, Schedule, Watch
from edrisk.settings.resources import Resources
from edrisk.settings.source import Source

DEPARTURE = "departure"
# What the moments between the landmarks are called.
ANY_HOUR = "any hour"
LONGEST_WINDOW = timedelta(days=7)

# These names become parts of file names and Airflow task ids.
Name = Annotated[str, StringConstraints(pattern=r"^\w[\w-]{0,39}$")]
Share = Annotated[float, Field(gt=0, lt=1)]
PositiveDuration = Annotated[Duration, Field(gt=timedelta(0))]


class LeaveOut(Section):
    """A filter for visits that are neither trained on nor scored. `edrisk check` counts each filter under its name."""

    where: str | None = None
    """An SQL condition on `age` in years, `sex` ('F' or 'M'), `triage_level`, `complaint` and `arrived_at` in UTC, such
    as `age < 18`.
    """
    record_contains: tuple[Annotated[str, StringConstraints(min_length=2)], ...] = ()
    """Plain text to look for in `emg_order`, in place of `where`. It matches whether it is negated or not, and applies
    from the time of that record on.
    """

    @model_validator(mode="after")
    def _has_one_condition(self) -> Self:
        if (self.where is None) == (not self.record_contains):
            raise ValueError("give either where or record_contains")
        return self


class ItemMapping(Section):
    """A mapping that reads a renamed or rescaled test as the one that the model knows. It needs no training."""

    label: str
    """The test's name as the source now writes it."""
    unit: str | None = None
    """If this is set, only rows with this unit are mapped. Write `""` for rows without a unit."""
    as_label: str | None = None
    """The name to read in its place."""
    as_unit: str | None = None
    """The unit to read in place of the source's."""
    factor: float = Field(default=1, gt=0)
    """The value is multiplied by this."""


class Site(Source):
    """One site: where its tables are, and how they are read. The section's name becomes the `site` column."""

    decimal: Literal[".", ","] | None = None
    """The decimal mark, which settles whether `1,200` is 1.2 or 1200. By default the table's other values decide, if
    80% of those that show a mark agree. Failing that such a value is unreadable, and many of them stop the run.
    """
    sex_codes: dict[str, Literal["F", "M", "unknown"]] = Field(default_factory=dict)
    """The meaning of the source's codes, such as `{ 1 = "M", 2 = "F", 9 = "unknown" }`. English and Chinese words need
    no entry. A code that is not listed is unreadable.
    """
    longest_stay: PositiveDuration | None = None
    """A visit that nobody closed stops counting as present after this long, unless it has a row in the run's window. By
    default it is twice the 99.9th percentile of the site's stays, and at least 3 days.
    """
    records_events_after_departure: bool | None = None
    """Whether the source records events after a patient has left, which the `departure` landmark needs. By default this
    is true if at least 5 visits, and 5% of those with an event, have their first event over 2 hours after leaving.
    """
    leave_out: dict[Name, LeaveOut] = Field(default_factory=dict)
    item_mappings: tuple[ItemMapping, ...] = ()
    readiness: Readiness | None = None


class Outcome(Section):
    """What a risk is the probability of. A change takes effect at the next training."""

    horizon: PositiveDuration = timedelta(hours=72)
    """How far ahead a risk looks."""
    recording_lag: Duration = timedelta(hours=24)
    """How late an event may be recorded. A label is used only once this has passed too."""


class Training(Section):
    """How a model is trained and promoted."""

    landmarks: tuple[str, ...] = Field(default=("30m", "2h", "6h", "24h", DEPARTURE), min_length=1, max_length=50)
    """The times after arrival at which training takes a snapshot of each visit."""
    between_landmarks: bool = True
    """Whether training also takes snapshots between the landmarks. The time from arrival to twice the last landmark is
    cut into eight stretches, and a visit gives one moment in each for as long as it lasts. A single timed landmark
    turns this off.
    """
    models: tuple[str, ...] = STANDARD
    """The models to fit, store and score. `lr`, `gbm` and `fuzzy_xgb_rf` are always added, because `risk_scores` has a
    column for each.
    """
    champion: str = "auto"
    """The model whose risks are published. `auto` takes `blend`, unless `clinical` has a validation log-loss that is
    better by two standard errors. If neither is fitted, it takes the lowest log-loss. Any other model may give a worse
    value a lower risk.
    """
    promotion: Literal["manual", "auto"] = "manual"
    """Whether a later model waits for a person. With `auto` it is promoted if it is shown to be no worse than the
    current one, on test patients whom neither has seen. It still waits if it has a warning, lacks one of the current
    model's sites, has another horizon or other event rules, or if another model was promoted while it trained.
    """
    promotion_margin: float = Field(default=0.02, ge=0, lt=1)
    """For `auto`, the share by which the new model's log-loss may be worse. The whole interval of the difference must
    lie below it, so 0 demands a proven gain.
    """
    promotion_events: int = Field(default=30, ge=5)
    """For `auto`, how many of the compared patients must have had an event. A week after the last training there are
    usually too few.
    """
    seed: int = Field(default=0, ge=0, lt=2**30)
    """The random seed. The same data, settings, as-of and libraries give the same model."""
    validation_share: float = Field(default=0.2, gt=0, le=0.4)
    """The share of visits, by arrival, that sets the calibration, the champion and the bands."""
    test_share: float = Field(default=0.2, gt=0, le=0.4)
    """The share of visits, the latest by arrival, on which the model report's figures are measured."""
    missing_limit: Share = 0.8
    """The published recipe drops a variable that is missing for this share of the visits or more."""
    imputer_floor: float = Field(default=0, lt=1)
    """A variable is imputed by its forest only if that has an R² or κ above this. Otherwise its mean or mode is used.
    """
    diagnosis_prevalence: Share = 0.05
    """The published recipe keeps a term that more than this share of the cases, or of the controls, have."""
    explained_variance: Share = 0.98
    """The share of those terms' variance that their principal components keep."""
    ratios: tuple[Annotated[int, Field(ge=1)], ...] = (10, 5, 2, 1)
    """The numbers of controls per case to try when undersampling. One that the data cannot supply is skipped."""
    refit: bool = True
    """Whether the models are fitted again on all periods once their test figures are taken. Their calibration always
    comes from held-out scores.
    """

    @property
    def moments(self) -> tuple[str, ...]:
        """The landmarks, and `ANY_HOUR` where it applies. One timed landmark asks for a model of that moment alone."""
        has_any_hour = self.between_landmarks and len(set(self.landmarks) - {DEPARTURE}) > 1
        return (*self.landmarks, ANY_HOUR) if has_any_hour else self.landmarks

    @field_validator("landmarks")
    @classmethod
    def _spell_landmarks_one_way(cls, landmarks: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(m if m == DEPARTURE else format_duration(parse_duration(m)) for m in landmarks))

    @field_validator("models")
    @classmethod
    def _add_the_published_models(cls, models: tuple[str, ...]) -> tuple[str, ...]:
        if unknown := [name for name in models if name not in MODELS]:
            raise ValueError(f"there is no model {unknown[0]!r}; choose among {', '.join(MODELS)}")
        return tuple(name for name in MODELS if name in (*models, *PUBLISHED))

    @model_validator(mode="after")
    def _knows_its_champion(self) -> Self:
        if self.champion not in ("auto", *self.models):
            remedy = f"; add {self.champion} to models to have it fitted" if self.champion in MODELS else ""
            raise ValueError(f'champion must be "auto" or one of {", ".join(self.models)}{remedy}')
        return self


class BandCuts(Section):
    """A figure for each band above `low`: the risk at which it starts or, in an alert budget, its share."""

    moderate: Share
    high: Share
    very_high: Share


class Bands(Section):
    """Where the risk bands start. They are stored with the model, so a change takes effect at the next training."""

    alert_budget: BandCuts = BandCuts(moderate=0.2, high=0.05, very_high=0.01)
    """The share of visits that reach each band, in a replay of the site's schedule over the validation period. A visit
    counts once, by its highest risk. A risk of 5% is `moderate` whatever the budget says.
    """
    alerts_a_day: float | None = Field(default=None, gt=0, le=10_000)
    """The number of alerts that an average site should raise in a day, in place of the share at `high`. It includes
    those of red flags, and takes at most 40% of the visits. Flags are never rationed: if they alone take over three
    quarters of it, the model gets a quarter on top and has a warning.
    """
    thresholds: BandCuts | None = None
    """The risk at which each band starts, in place of a budget, such as `{ moderate = 0.02, high = 0.1, very_high = 0.3
    }`.
    """

    @model_validator(mode="after")
    def _are_in_order(self) -> Self:
        budget, cuts = self.alert_budget, self.thresholds
        if not budget.moderate > budget.high > budget.very_high:
            raise ValueError("alert_budget must shrink from moderate to high to very_high")
        if cuts and self.alerts_a_day:
            raise ValueError("give only one of alerts_a_day and thresholds")
        if cuts and not cuts.moderate < cuts.high < cuts.very_high:
            raise ValueError("thresholds must rise from moderate to high to very_high")
        return self


class Scoring(Section):
    """Whom a run scores."""

    window: Annotated[PositiveDuration, Field(le=LONGEST_WINDOW)] = timedelta(hours=24)
    """A run lists every visit that was in the department within this time before its as-of. After missed nights it
    reaches back to the last published one, up to a week.
    """


class Alerting(Section):
    """When an alert ends."""

    settle: Annotated[Duration, Field(le=LONGEST_WINDOW)] = timedelta(hours=1)
    """How long a patient must be clearly below `high` for the alert to end. A change applies from the next run."""


class Monitoring(Section):
    """How published risks are followed up."""

    late_outcomes: Duration = timedelta(days=30)
    """For how long after a score has matured its outcome is read again. Raise it for a death registry that reports
    late, and nights that were closed are read again.
    """


class Settings(Section):
    """The settings at the top of the file."""

    format_version: FormatVersion = 1
    """The format of this file."""
    timezone: Zone = "UTC"
    """The zone of the schedule, and of times that have no offset. `edrisk init` writes the machine's."""
    is_synthetic: bool = False
    """Whether every output says that the data are synthetic, as the demo's does."""
    sources: dict[Name, Site] = Field(min_length=1)
    outcome: Outcome = Outcome()
    training: Training = Training()
    bands: Bands = Bands()
    scoring: Scoring = Scoring()
    alerts: Alerting = Alerting()
    monitoring: Monitoring = Monitoring()
    schedule: Schedule = Schedule()
    watch: Watch = Watch()
    # Left out of runs' records, since a webhook's address may hold a token.
    deliver: dict[Name, Destination] = Field(default_factory=dict, exclude=True)
    retention: Retention = Retention()
    resources: Resources = Resources()

    @model_validator(mode="after")
    def _destinations_suit_the_sources(self) -> Self:
        for name, destination in self.deliver.items():
            destination.require_known_fields(name, self.shown_columns)
            destination.require_own_login(name, self.sources.values())
        return self

    @property
    def shown_columns(self) -> list[str]:
        """Every site's `show_columns`, each once."""
        return list(dict.fromkeys(name for site in self.sources.values() for name in site.show_columns))

    def timezone_of(self, site: str) -> str:
        """The site's own time zone, or else the workspace's."""
        return self.sources[site].timezone or self.timezone
