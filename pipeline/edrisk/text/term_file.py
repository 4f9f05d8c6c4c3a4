"""The shape of terms.toml, whose comments explain each key."""

from pydantic import Field

from edrisk.settings.base import Section
from edrisk.text.phrases import Phrases


class Lists(Section):
    commas: Phrases = ()
    joins: Phrases = ()
    alternatives: Phrases = ()
    stops: Phrases = ()
    versus: Phrases = ()
    fillers: Phrases = ()
    durations: Phrases = ()
    acute: Phrases = ()
    plain: Phrases = ()


class Cues(Section):
    before: Phrases = ()
    heading: Phrases = ()
    after: Phrases = ()
    codes: Phrases = ()


class History(Cues):
    dated: Phrases = ()
    recent: Phrases = ()
    terms: dict[str, str] = Field(default_factory=dict)


class Outcome(Section):
    past_arrest: str
    family_sudden_death: str
    arrest: Phrases
    sudden_death: Phrases
    other: Phrases
    codes: Phrases


class Medications(Section):
    not_given: Phrases = ()
    instructions: Phrases = ()
    details: Phrases = ()
    separators: Phrases = ()
    joins: Phrases = ()
    diluents: Phrases = ()
    vasopressors: Phrases = ()
    local_use: Phrases = ()


class Codes(Section):
    lettered: Phrases = ()


class Suggestions(Section):
    opposites: tuple[tuple[str, str], ...] = ()


class TermFile(Section):
    words: dict[str, Phrases] = Field(default_factory=dict)
    lists: Lists
    codes: Codes = Codes()
    denied: Cues
    uncertain: Cues
    relatives: Cues
    history: History
    outcome: Outcome
    broader: dict[str, Phrases] = Field(default_factory=dict)
    suggestions: Suggestions
    medications: Medications
    drugs: dict[str, Phrases]
