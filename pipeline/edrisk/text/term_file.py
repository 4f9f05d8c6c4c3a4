"""The shape of terms.toml, whose comments explain each key."""

from pydantic import Field

from edrisk.settings.base import Section
from edrisk.text.phrases import Phrases


class Lists(Section):
    """The table [lists]: the words that separate a list's items, and those that add nothing to an item's name."""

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
    """The phrases, by where they stand, and the codes that mark an item as denied, uncertain or a relative's."""

    before: Phrases = ()
    heading: Phrases = ()
    after: Phrases = ()
    codes: Phrases = ()


class History(Cues):
    """The table [history]: the cues of a past illness, and in `terms` what a term becomes under one."""

    dated: Phrases = ()
    recent: Phrases = ()
    recent_after: Phrases = ()
    encounters: Phrases = ()
    terms: dict[str, str] = Field(default_factory=dict)


class Outcome(Section):
    """The table [outcome]: what states an arrest or death, and the terms for a past one and a relative's."""

    past_arrest: str
    family_sudden_death: str
    arrest: Phrases
    sudden_death: Phrases
    other: Phrases
    codes: Phrases


class Medications(Section):
    """The table [medications]: the words of an order around its drugs, and the drugs that are read specially."""

    not_given: Phrases = ()
    instructions: Phrases = ()
    details: Phrases = ()
    separators: Phrases = ()
    joins: Phrases = ()
    diluents: Phrases = ()
    vasopressors: Phrases = ()
    local_use: Phrases = ()


class Codes(Section):
    """The table [codes]: `lettered` lists the ICD-10 subcategories with a letter after the dot, as in G40.A.

    `titles` names the edition of ICD titles to read, or is empty for none.
    """

    lettered: Phrases = ()
    titles: str = ""


class Names(Section):
    """The table [names]: how a synonym is known in other words. Without it, a synonym counts only as it is listed."""

    grammar: Phrases = ()
    links: Phrases = ()
    fixed: Phrases = ()
    located: Phrases = ()
    heads: Phrases = ()
    endings: Phrases = ()
    places: Phrases = ()
    not_kinds: Phrases = ()
    parts: dict[str, Phrases] = Field(default_factory=dict)
    words: dict[str, Phrases] = Field(default_factory=dict)


class Suggestions(Section):
    """The table [suggestions]: `opposites` are never suggested for each other, and `confused` characters may be."""

    opposites: tuple[tuple[str, str], ...] = ()
    confused: Phrases = ()


class TermFile(Section):
    """The whole file. `broader` has the terms that a term implies, and `drugs` each drug's other names."""

    words: dict[str, Phrases] = Field(default_factory=dict)
    lists: Lists
    codes: Codes = Codes()
    names: Names | None = None
    denied: Cues
    uncertain: Cues
    relatives: Cues
    history: History
    outcome: Outcome
    broader: dict[str, Phrases] = Field(default_factory=dict)
    suggestions: Suggestions
    medications: Medications
    drugs: dict[str, Phrases]
