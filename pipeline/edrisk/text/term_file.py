"""The shape of terms.toml, whose comments explain each key."""

from edrisk.settings.base import Section


class Lists(Section):
    commas: list[str] = []
    joins: list[str] = []
    alternatives: list[str] = []
    stops: list[str] = []
    versus: list[str] = []
    fillers: list[str] = []
    durations: list[str] = []
    plain: list[str] = []


class Cues(Section):
    before: list[str] = []
    heading: list[str] = []
    after: list[str] = []
    codes: list[str] = []


class History(Cues):
    dated: list[str] = []
    recent: list[str] = []
    terms: dict[str, str] = {}


class Outcome(Section):
    past_arrest: str
    family_sudden_death: str
    arrest: list[str]
    sudden_death: list[str]
    other: list[str]
    codes: list[str]


class Medications(Section):
    not_given: list[str] = []
    instructions: list[str] = []
    details: list[str] = []
    separators: list[str] = []
    diluents: list[str] = []
    vasopressors: list[str] = []
    local_use: list[str] = []


class Suggestions(Section):
    opposites: list[tuple[str, str]] = []


class TermFile(Section):
    words: dict[str, list[str]] = {}
    lists: Lists
    denied: Cues
    uncertain: Cues
    relatives: Cues
    history: History
    outcome: Outcome
    suggestions: Suggestions
    medications: Medications
    drugs: dict[str, list[str]]
