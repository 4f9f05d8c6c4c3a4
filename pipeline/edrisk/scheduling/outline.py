"""The little of edrisk.toml that shapes the DAGs. Each run's first task reads and checks all of it."""

from pydantic import BaseModel, Field

from edrisk.settings.base import Zone
from edrisk.settings.connections import connection_id
from edrisk.settings.operations import Readiness, Schedule


class _Place(BaseModel):
    location: str | None = None


class SiteOutline(_Place):
    """A site's readiness query, and where its tables are."""

    readiness: Readiness | None = None
    tables: dict[str, _Place] = Field(default_factory=dict)

    @property
    def connections(self) -> set[str]:
        """The ids of the Airflow connections that the site's locations name."""
        return {name for place in (self, *self.tables.values()) if (name := connection_id(place.location))}


class Outline(BaseModel):
    """The time zone, sites, schedule and destinations in edrisk.toml. Every other setting is ignored."""

    timezone: Zone = "UTC"
    sources: dict[str, SiteOutline] = Field(min_length=1)
    schedule: Schedule = Schedule()
    deliver: dict[str, _Place] = Field(default_factory=dict)
