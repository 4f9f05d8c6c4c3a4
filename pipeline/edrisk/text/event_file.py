"""The shape of events.toml, whose comments explain each key."""

from typing import Literal, Self

from pydantic import Field, model_validator

from edrisk.settings.base import Section

MAX_REACH = 30


class EventGroup(Section):
    kind: Literal["rescue", "death"]
    is_arrest: bool = False
    is_procedure: bool = False
    phrases: list[str] = []
    alone: list[str] = []


class Veto(Section):
    events: list[str]
    before: list[str] = []
    after: list[str] = []
    heading: list[str] = []
    reach_before: int = Field(default=5, ge=0, le=MAX_REACH)
    reach_after: int = Field(default=2, ge=0, le=MAX_REACH)
    stopped_by: list[str] = []
    unless: list[str] = []
    in_complaints: bool = True


class Reading(Section):
    look_alikes: list[str] = []
    harmless: list[str] = []
    fillers: list[str] = []
    done: list[str] = []
    clause_ends: list[str] = []
    sentence_ends: list[str] = []


class Arrival(Section):
    phrases: list[str] = []
    alone: list[str] = []
    codes: list[str] = []


class EventFile(Section):
    words: dict[str, list[str]] = {}
    events: dict[str, EventGroup]
    arrival: Arrival
    reading: Reading
    vetoes: dict[str, Veto] = {}

    @model_validator(mode="after")
    def _groups_exist(self) -> Self:
        if not any(group.phrases or group.alone for group in self.events.values()):
            raise ValueError("events: there is no phrase, so no event could be found. Add one.")
        for name, veto in self.vetoes.items():
            for group in veto.events:
                if group not in self.events:
                    raise ValueError(f"vetoes.{name}.events: {group!r} is not one of {', '.join(self.events)}")
        return self
