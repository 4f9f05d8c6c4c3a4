"""The little of edrisk.toml that shapes the DAGs. Each run's first task reads and checks all of it."""

from pydantic import BaseModel, Field

from edrisk.settings.base import Zone
from edrisk.settings.connections import connection_id
from edrisk.settings.operations import Readiness, Schedule


class _Place(BaseModel):
    location: str | None = None


class SiteOutline(_Place):
    readiness: Readiness | None = None
    tables: dict[str, _Place] = Field(default_factory=dict)

    @property
    def connections(self) -> set[str]:
        return {name for place in (self, *self.tables.values()) if (name := connection_id(place.location))}


class Outline(BaseModel):
    timezone: Zone = "UTC"
    sources: dict[str, SiteOutline] = Field(min_length=1)
    schedule: Schedule = Schedule()
