"""The stored shape of a site's profile. A model's card holds one for each of its sites."""

from pydantic import BaseModel, Field

# The quantiles that are stored of each item.
LEVELS = (0.02, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.98)
DIGITS = 3


class FeedProfile(BaseModel):
    """How often a site's visits have a row of one feed, and when that feed is regularly quiet."""

    # By period and kind of visit (see sql/gates/feeds.sql), the chance of a row.
    chances: dict[str, float]
    # By period and three-hour slot of the week in UTC, the factor where the feed is regularly quiet.
    lulls: dict[str, float]


class ArrivalProfile(BaseModel):
    """How many patients come in each hour of the week, and how much that varies from day to day."""

    # Arrivals an hour, for each hour of the week in UTC, from Monday.
    rates: list[float] = Field(default_factory=lambda: [0.0] * 168)
    # The squared coefficient of variation of a day's arrivals, beyond chance.
    dispersion: float = 0
    # Whether surges and outages were left out of these figures.
    is_robust: bool = False


class CensusProfile(BaseModel):
    """How often the department stood empty, over so many `days`."""

    days: int
    # For each hour of the day in UTC, on how many of those days nobody was present.
    empty_days: list[int]


class ClockProfile(BaseModel):
    """Delays in hours beyond which a visit's first row is early or late, and how often that happens."""

    early: float
    late: float
    early_share: float
    late_share: float


class ItemProfile(BaseModel):
    """One item's values at a site: its numbers' quantiles at LEVELS, and its categories."""

    source_table: str
    quantiles: list[float]
    categories: list[str]


class Profile(BaseModel):
    """What a site's data looked like in training, from so many `visits`. The gates hold each night against it."""

    visits: int
    arrivals: ArrivalProfile = ArrivalProfile()
    census: CensusProfile | None = None
    feeds: dict[str, FeedProfile] = Field(default_factory=dict)
    # From each length of stay in hours, the chance that observations are repeated.
    repeats: list[tuple[float, float]] = Field(default_factory=list)
    clocks: dict[str, ClockProfile] = Field(default_factory=dict)
    items: dict[str, ItemProfile] = Field(default_factory=dict)
    terms: dict[str, list[str]] = Field(default_factory=dict)
    # By fact and subject (see sql/gates/rates.sql). A rate that is left out is zero.
    rates: dict[str, dict[str, float]] = Field(default_factory=dict)

    def rate(self, fact: str, subject: str) -> float:
        """The stored rate of a fact about a subject, or 0 if none is stored."""
        return self.rates.get(fact, {}).get(subject, 0)


class ItemName(BaseModel):
    """What reasons and reports call an item, and the unit of its numbers."""

    name: str
    unit: str | None
