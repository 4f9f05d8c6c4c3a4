"""The shape of events.toml, whose comments explain each key."""

from typing import Literal, Self

from pydantic import Field, model_validator

from edrisk.settings.base import Section
from edrisk.text.phrases import Phrases

MAX_REACH = 30


class EventGroup(Section):
    """A table under [events]: the phrases for one kind of rescue or death."""

    kind: Literal["rescue", "death"]
    is_arrest: bool = False
    is_procedure: bool = False
    phrases: Phrases = ()
    alone: Phrases = ()
    entire: Phrases = ()


class Clue(Section):
    """A table under [clues]: `hints` that count as phrases of `event` in a record with `support` and no `not_with`."""

    event: str
    hints: Phrases
    support: Phrases
    not_with: Phrases = ()


class Veto(Section):
    """A table under [vetoes]: the phrases that cancel a mention of these `events`, and how far they reach."""

    events: Phrases
    before: Phrases = ()
    after: Phrases = ()
    heading: Phrases = ()
    anywhere: Phrases = ()
    in_record: Phrases = ()
    reach_before: int = Field(default=5, ge=0, le=MAX_REACH)
    reach_after: int = Field(default=2, ge=0, le=MAX_REACH)
    stopped_by: Phrases = ()
    unless: Phrases = ()
    unless_in_record: Phrases = ()
    in_complaints: bool = True


class Reading(Section):
    """The table [reading]: the phrases that end clauses, answer fields, or only look like events or vetoes."""

    look_alikes: Phrases = ()
    harmless: Phrases = ()
    fillers: Phrases = ()
    done: Phrases = ()
    no_answers: Phrases = ()
    other_fields: Phrases = ()
    clause_ends: Phrases = ()
    sentence_ends: Phrases = ()


class Arrival(Section):
    """The table [arrival]: the complaints that mean arrival in arrest, besides the arrest groups' own phrases."""

    phrases: Phrases = ()
    alone: Phrases = ()
    codes: Phrases = ()


class EventFile(Section):
    """The whole file. It must have an event phrase, and every group that a veto or clue names must exist."""

    words: dict[str, Phrases] = Field(default_factory=dict)
    events: dict[str, EventGroup]
    clues: dict[str, Clue] = Field(default_factory=dict)
    arrival: Arrival
    reading: Reading
    vetoes: dict[str, Veto] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _groups_exist(self) -> Self:
        if not any(group.phrases or group.alone for group in self.events.values()):
            raise ValueError("events: there is no phrase, so no event could be found. Add one.")
        named = [(f"vetoes.{name}.events", group) for name, veto in self.vetoes.items() for group in veto.events]
        named += [(f"clues.{name}.event", clue.event) for name, clue in self.clues.items()]
        for entry, group in named:
            if group not in self.events:
                raise ValueError(f"{entry}: {group!r} is not one of {', '.join(self.events)}")
        return self
