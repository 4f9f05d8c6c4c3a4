"""Decides what each table likely is, and writes its sections."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from edrisk.drafting import codes, items, names
from edrisk.drafting.lines import SectionDraft, listed, quoted
from edrisk.drafting.samples import Sample
from edrisk.extract.event_columns import MIDNIGHT
from edrisk.extract.files import name_key
from edrisk.extract.headers import split_unit
from edrisk.schemas.source import TABLES
from edrisk.settings.source import UNDECIDED
from edrisk.values.vocabulary import Vocabulary

_OF_A_VISIT = ("arrived_at", "departed_at", "sex", "age", "birth_date", "triage_level", "complaint")
_ALIKE = (
    "what becomes of the same columns' rows in {}. Put all visits in one table and remove this line, or select them"
)
_NO_EVENTS = """
# No death or rescue was found. If a column holds the time of one, and is otherwise empty:
# [sources.main.tables.events]
# part_of = "emg_visit"
# event = "death"  # or "rescue", for any other event
# columns.event_at = "?"
"""


@dataclass(frozen=True)
class Draft:
    """The `text` that follows the site's location, the sections in it by name, and how many lines need a person."""

    text: str
    titles: dict[str, str]
    n_undecided: int


def draft(samples: Sequence[Sample], vocabulary: Vocabulary, *, is_one_file: bool) -> Draft | None:
    """The likeliest settings for these tables, or None if none of them looks like a table of visits."""
    visits = max(samples, key=_likeness_to_visits, default=None)
    if not visits or _likeness_to_visits(visits) < 2:
        return None
    found = _Drafter(samples, visits, vocabulary, is_one_file).draft()
    if not all(_has_table(samples, name) for name in TABLES if name != "emg_observation"):
        return found
    # Such a source is whole, and its other columns are meant to be ignored.
    suggestions = re.sub(r"(?m)^(?=[^#\n])", "# ", found.text)
    return Draft(f"# The source has edrisk's own tables, and needs none of these lines.\n{suggestions}", {}, 0)


def _has_table(samples: Sequence[Sample], name: str) -> bool:
    required = set(map(name_key, TABLES[name].required))
    return any(name_key(s.title) == name_key(name) and required <= set(map(name_key, s.cells)) for s in samples)


def _likeness_to_visits(sample: Sample) -> float:
    found = sum(bool(sample.column(role)) for role in _OF_A_VISIT)
    by_name = 10 * (name_key(sample.title) == "emgvisit") + names.mentions(names.TABLE_WORDS["emg_visit"], sample.title)
    return found + by_name / 2


def _array(words: Sequence[str]) -> str:
    return f"[{', '.join(map(quoted, words))}]"


class _Drafter:
    def __init__(self, samples: Sequence[Sample], visits: Sample, vocabulary: Vocabulary, is_one_file: bool) -> None:
        # Tables that bear our names come first, and so keep them.
        self._samples = sorted(samples, key=lambda sample: name_key(sample.title) not in map(name_key, TABLES))
        self._visits, self._vocabulary, self._is_one_file = visits, vocabulary, is_one_file
        self._sections: dict[str, SectionDraft] = {}
        self._key = visits.column("visit_id") or visits.column("bare_id") or self._patient_as_visit()

    def draft(self) -> Draft:
        visits = self._visits
        self._visit_section()
        twins = [s for s in self._samples if s is not visits and set(s.cells) == set(visits.cells)]
        self._samples = [sample for sample in self._samples if all(sample is not twin for twin in twins)]
        if twins:
            self._sections["emg_visit"].ask(
                "select", quoted(UNDECIDED), _ALIKE.format(listed([s.title for s in twins]))
            )
        for sample in self._samples:
            self._long_section(sample)
        for sample in self._samples:
            if sample is visits or (self._visit_id(sample) and not self._of(sample) and not sample.column("item")):
                self._event_sections(sample)
                self._wide_sections(sample)
        parts = [
            self._site_lines(),
            *(f"\n{section.text()}{self._unread(section)}" for section in self._sections.values()),
        ]
        if "emg_order" not in self._sections and not any("event = " in part for part in parts):
            parts.append(_NO_EVENTS)
        if unused := [sample.title for sample in self._samples if not self._of(sample)]:
            parts.append(f"\n# Tables that are not read: {listed(unused)}\n")
        titles = {name: section.sample.title for name, section in self._sections.items()}
        return Draft("".join(parts), titles, sum(section.n_undecided for section in self._sections.values()))

    def _site_lines(self) -> str:
        text = ""
        if (sex := self._visits.column("sex")) and (meanings := codes.sex_codes(self._visits, sex)):
            pairs = ", ".join(f'{code} = "{meaning}"' for code, meaning in meanings.items())
            text += f"sex_codes = {{ {pairs} }}  # guess: codes differ between hospitals, so ask\n"
        titles = {name_key(sample.title) for sample in self._samples if not self._of(sample)}
        if strays := [name for name in TABLES if name not in self._sections and name_key(name) in titles]:
            text += f"# These have our names but not our columns. Give each a section: {listed(strays)}\n"
        return text

    def _of(self, sample: Sample) -> list[SectionDraft]:
        return [section for section in self._sections.values() if section.sample is sample]

    def _unread(self, section: SectionDraft) -> str:
        sections = self._of(section.sample)
        used = {header for other in sections for header in other.used}
        unread = [header for header in section.sample.cells if header not in used]
        return f"# Columns that are not read: {listed(unread)}\n" if unread and section is sections[0] else ""

    def _patient_as_visit(self) -> str | None:
        patient, arrival = self._visits.column("patient_id"), self._visits.column("arrived_at")
        if not (patient and arrival):
            return None
        pairs = pl.DataFrame({"id": self._visits.cells[patient], "at": self._visits.cells[arrival]})
        return None if pairs.drop_nulls().unique()["id"].is_duplicated().any() else patient

    def _visit_id(self, sample: Sample) -> str | None:
        if sample is self._visits or not self._key:
            return self._key if sample is self._visits else sample.column("visit_id")
        if self._key == self._visits.column("patient_id"):
            return sample.column("patient_id")
        same = next((header for header in sample.cells if name_key(header) == name_key(self._key)), None)
        if not names.matching("bare_id", [self._key]):
            return same or sample.column("visit_id")
        # A table's own "id" usually numbers its rows.
        return sample.column("visit_id") or (same if same and self._only_names_visits(sample, same) else None)

    def _only_names_visits(self, sample: Sample, header: str) -> bool:
        assert self._key
        return bool(sample.values(header).is_in(self._visits.values(self._key).implode()).all())

    def _open(self, name: str, sample: Sample, *, has_visit_id: bool = True) -> SectionDraft:
        name = next(free for n in range(1, 10_000) if (free := name if n == 1 else f"{name}_{n}") not in self._sections)
        section, earlier = SectionDraft(name, sample), self._of(sample)
        self._sections[name] = section
        if earlier:
            section.lines.append(f"part_of = {quoted(earlier[0].name)}")
            return section
        is_ours = name_key(sample.title) == name_key(name) and "file" in sample.place and "sheet" not in sample.place
        for key, value in sample.place.items():
            if key != "file" or not (self._is_one_file or is_ours):
                section.guess(key, quoted(value))
        if has_visit_id:
            is_patient = self._key and self._key == self._visits.column("patient_id")
            section.required("visit_id", self._visit_id(sample), "each patient came once" if is_patient else "")
        return section

    def _visit_section(self) -> None:
        visits = self._visits
        section = self._open("emg_visit", visits)
        if patient := visits.column("patient_id"):
            section.column("patient_id", patient)
        else:
            section.required("patient_id", self._key, "with no patient id, earlier visits are not linked")
        for ours in ("arrived_at", "departed_at", "sex"):
            section.required(ours, visits.column(ours))
        birth = visits.column("birth_date")
        (section.column if birth else section.required)("age", visits.column("age"))
        section.column("birth_date", birth)
        section.column("complaint", visits.column("complaint"), "it counts as known at arrival")
        if level := visits.column("triage_level"):
            is_timed = visits.column("triaged_at")
            section.column("triage_level", level, "" if is_timed else "it counts as known at arrival")
            if is_timed:
                section.known_from("triaged_at")
        if diagnosis := visits.column("diagnosis"):
            section.column("diagnosis", diagnosis)
            section.known_from("diagnosed_at", remark="The departure is safe")

    def _long_section(self, sample: Sample) -> None:
        item, value, record = map(sample.column, ("item", "value", "clinical_record"))
        has_visit = self._visit_id(sample)
        if item and value:
            name = "emg_observation" if has_visit and self._holds_vitals(sample, item) else "lab_result"
            tests = self._tests_of(sample) if name == "lab_result" else None
            if name not in self._sections and (tests or has_visit):
                self._results_section(name, sample, tests)
        elif record and has_visit and "emg_order" not in self._sections:
            section = self._open("emg_order", sample)
            section.required("order_id", sample.column("order_id") or has_visit)
            section.column("clinical_record", record)
            section.column("order_type", sample.column("order_type"), "only medication and diagnosis mean anything")
            section.known_from("ordered_at")
            section.used.update(set(TABLES["emg_order"].columns))

    def _holds_vitals(self, sample: Sample, item: str) -> bool:
        by_name = [names.mentions(names.TABLE_WORDS[name], sample.title) for name in ("emg_observation", "lab_result")]
        if by_name[0] != by_name[1]:
            return by_name[0]
        keys = items.resolved_keys([(label, None) for label in sample.values(item).head(1_000)], self._vocabulary)
        return 2 * sum(map(items.is_bedside, filter(None, keys))) > len(keys)

    def _tests_of(self, results: Sample) -> Sample | None:
        others = (s for s in self._samples if s is not results and s is not self._visits and not s.column("value"))
        tests = (s for s in others if s.column("test_id") and s.column("collected_at") and self._visit_id(s))
        is_needed = not self._visit_id(results)
        found = next((s for s in tests if is_needed or name_key(s.title) == name_key("lab_master")), None)
        return found if results.column("test_id") else None

    def _results_section(self, name: str, sample: Sample, tests: Sample | None) -> None:
        if tests:
            master = self._open("lab_master", tests)
            for ours in ("test_id", "collected_at", "specimen"):
                master.column(ours, tests.column(ours))
        section = self._open(name, sample, has_visit_id=not tests)
        for ours in (*(["test_id"] if name == "lab_result" else []), "item", "value", "unit"):
            section.column(ours, sample.column(ours))
        section.used.add("recorded_at")
        if name == "lab_result" and not tests:
            self._specimen_lines(section)
        section.known_from("resulted_at" if name == "lab_result" else "observed_at")

    def _specimen_lines(self, section: SectionDraft) -> None:
        sample = section.sample
        section.column("collected_at", sample.column("collected_at"))
        section.column("specimen", sample.column("specimen"))
        if sample is not self._visits and not sample.column("specimen"):
            for specimen in [kind for kind, words in names.SPECIMENS.items() if names.mentions(words, sample.title)][
                :1
            ]:
                section.guess("specimen", quoted(specimen), "from the table's name")

    def _wide_sections(self, sample: Sample) -> None:
        taken = {*sample.times, *(header for section in self._of(sample) for header in section.used)}
        taken |= {sample.column(role) or "" for role in ("visit_id", "patient_id", "test_id", "bare_id", "age", "sex")}
        own_times = {names.without_time_words(time): time for time in sample.times}
        visit_id, is_visit_table = self._visit_id(sample), sample is self._visits
        groups: dict[tuple[items.Layout, str | None, bool], list[str]] = defaultdict(list)
        for header in (header for header in sample.cells if header not in taken):
            if layout := items.layout_of(sample, header, self._vocabulary, is_visit_table=is_visit_table):
                own_time = own_times.get(name_key(split_unit(header)[0]))
                is_per_visit = bool(not own_time and visit_id and items.is_per_visit(sample, header, visit_id))
                groups[layout, own_time, is_per_visit].append(header)
        for (layout, own_time, is_per_visit), headers in groups.items():
            stem = "labs" if layout == "labs" else "vitals"
            title = re.sub(r"[^a-z0-9]+", "_", sample.title.lower()).strip("_")[:30]
            is_named = re.match("[a-z]", title) and title not in TABLES and not self._of(sample)
            section = self._open(title if is_named else stem + "_of_visit" * is_per_visit, sample)
            if layout == "labs" and not (own_time or is_per_visit):
                self._specimen_lines(section)
            remark = (
                "These are the same on all of a visit's rows, so a row's time is not theirs" if is_per_visit else ""
            )
            ours = "resulted_at" if layout == "labs" else "observed_at"
            section.known_from(ours, own_time or (UNDECIDED if is_per_visit else None), remark)
            section.used.update(headers)
            section.lines += [f"{layout} = [  # guess", *(f"  {quoted(header)}," for header in headers), "]"]

    def _event_sections(self, sample: Sample) -> None:
        death = sample.column("death_at")
        words = list(self._outcome_columns(sample))
        if death:
            section = self._event_section("deaths", sample, "death", death)
            if words:
                self._outcome_lines(section, *words.pop(0))
                if not sample.values(death).str.replace(MIDNIGHT, "").str.contains(r"\d[:时]").any():
                    section.known_from("outcome_at", remark=f"{quoted(death)} has no time of day")
        for header, found in words:
            if found.deaths or not death:
                section = self._event_section("outcomes", sample, "death", None)
                self._outcome_lines(section, header, found)
                section.known_from("outcome_at")
        for header in (time for time in names.matching("rescue_at", sample.cells) if time in sample.times):
            self._event_section("rescues", sample, "rescue", header)

    def _outcome_columns(self, sample: Sample) -> Iterator[tuple[str, codes.Outcomes]]:
        visit_id = self._visit_id(sample)
        for role in ("has_died", "has_survived", "outcome"):
            for header in names.matching(role, sample.cells):
                if visit_id and header not in (*sample.times, sample.column("death_at")):
                    yield header, codes.outcomes(sample, header, role, visit_id)

    def _event_section(self, name: str, sample: Sample, event: str, time: str | None) -> SectionDraft:
        section = self._open(name, sample)
        section.guess("event", quoted(event))
        if time:
            section.used.add(time)
            section.guess("columns.event_at", quoted(time))
            values = sample.values(time)
            if len(values) >= 3 and values.str.contains(MIDNIGHT).all():
                section.guess("dates_only", "true", "every time is midnight")
        return section

    def _outcome_lines(self, section: SectionDraft, header: str, found: codes.Outcomes) -> None:
        section.used.add(header)
        section.guess("columns.outcome", quoted(header))
        if found.deaths:
            section.guess("event_values", _array(found.deaths))
        else:
            candidates = listed(found.unclear) or "none was seen. If there are none, remove this section"
            section.ask("event_values", _array([UNDECIDED]), f"the values that mean death: {candidates}")
        if found.deaths and not (found.others or found.unclear):
            section.guess("other_values", _array([""]), "an empty cell is no event")
        else:
            unclear = f"add those of {listed(found.unclear)} that are no event" if found.unclear else ""
            section.guess("other_values", _array(found.others), unclear)
