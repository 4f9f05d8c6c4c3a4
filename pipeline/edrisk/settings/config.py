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
    """Who is neither trained on nor scored."""

    where: str | None = None
    record_contains: tuple[Annotated[str, StringConstraints(min_length=2)], ...] = ()

    @model_validator(mode="after")
    def _has_one_condition(self) -> Self:
        if (self.where is None) == (not self.record_contains):
            raise ValueError("give either where or record_contains")
        return self


class ItemMapping(Section):
    """Reads a renamed or rescaled test as the one that the model knows."""

    label: str
    unit: str | None = None
    as_label: str | None = None
    as_unit: str | None = None
    factor: float = Field(default=1, gt=0)


class Site(Source):
    """A table under [sources]: where one site's tables are, and how its values and visits are to be read."""

    decimal: Literal[".", ","] | None = None
    sex_codes: dict[str, Literal["F", "M", "unknown"]] = Field(default_factory=dict)
    longest_stay: PositiveDuration | None = None
    records_events_after_departure: bool | None = None
    leave_out: dict[Name, LeaveOut] = Field(default_factory=dict)
    item_mappings: tuple[ItemMapping, ...] = ()
    readiness: Readiness | None = None


class Outcome(Section):
    """The table [outcome]: an event counts within `horizon` of a moment, and may be recorded `recording_lag` later."""

    horizon: PositiveDuration = timedelta(hours=72)
    recording_lag: Duration = timedelta(hours=24)


class Training(Section):
    """The table [training]. `models` always has the published ones, and `landmarks` are spelled in one way."""

    landmarks: tuple[str, ...] = Field(default=("30m", "2h", "6h", "24h", DEPARTURE), min_length=1, max_length=50)
    between_landmarks: bool = True
    models: tuple[str, ...] = STANDARD
    champion: str = "auto"
    promotion: Literal["manual", "auto"] = "manual"
    promotion_margin: float = Field(default=0.02, ge=0, lt=1)
    promotion_events: int = Field(default=30, ge=5)
    seed: int = Field(default=0, ge=0, lt=2**30)
    validation_share: float = Field(default=0.2, gt=0, le=0.4)
    test_share: float = Field(default=0.2, gt=0, le=0.4)
    missing_limit: Share = 0.8
    imputer_floor: float = Field(default=0, lt=1)
    diagnosis_prevalence: Share = 0.05
    explained_variance: Share = 0.98
    ratios: tuple[Annotated[int, Field(ge=1)], ...] = (10, 5, 2, 1)
    refit: bool = True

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
    """`alert_budget` is the share of visits that reach each band. `alerts_a_day` or `thresholds` replace it."""

    alert_budget: BandCuts = BandCuts(moderate=0.2, high=0.05, very_high=0.01)
    alerts_a_day: float | None = Field(default=None, gt=0, le=10_000)
    thresholds: BandCuts | None = None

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
    """The table [scoring]: `window` is how far back from its as-of a night looks for visits."""

    window: Annotated[PositiveDuration, Field(le=LONGEST_WINDOW)] = timedelta(hours=24)


class Alerting(Section):
    """The table [alerts]: an episode has settled once the risk has been clearly below `high` for `settle`."""

    settle: Annotated[Duration, Field(le=LONGEST_WINDOW)] = timedelta(hours=1)


class Monitoring(Section):
    """`late_outcomes` is how long after a score has matured its outcome is still read again."""

    late_outcomes: Duration = timedelta(days=30)


class Settings(Section):
    """The whole of edrisk.toml. Only `sources` is required."""

    format_version: FormatVersion = 1
    timezone: Zone = "UTC"
    # Marks every output of the demo.
    is_synthetic: bool = False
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
