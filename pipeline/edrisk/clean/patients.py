"""Which visits are one person's. An id that strangers share must give none of them another's history or death."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.runtime.engine import lookups

# Ages are rounded, estimated at the door, and often capped at 90.
LARGEST_AGE_GAP, CAPPED_AGE = 5, 90

_DISAGREEING = f"""
SELECT patient, visit, sex, age, year FROM (SELECT *, epoch(arrived_at) / 86400 / 365.25 AS year FROM visits)
WINDOW one_id AS (PARTITION BY patient)
QUALIFY min(sex) OVER one_id <> max(sex) OVER one_id
    OR max(year - age) OVER one_id - min(year - age) OVER one_id > {LARGEST_AGE_GAP}
ORDER BY patient, visit
"""


@dataclass
class _Person:
    first_visit: int
    sex: str | None = None
    age: float | None = None
    year: float = 0
    n_visits: int = 0

    def may_be(self, sex: str | None, age: float | None, year: float) -> bool:
        if sex and self.sex and sex != self.sex:
            return False
        if age is None or self.age is None:
            return True
        return abs(min(self.age + year - self.year, CAPPED_AGE) - min(age, CAPPED_AGE)) <= LARGEST_AGE_GAP

    def note(self, sex: str | None, age: float | None, year: float) -> None:
        self.n_visits += 1
        self.sex = self.sex or sex
        if age is not None:
            self.age, self.year = age, year


def _first_visits(visits: Sequence[tuple[int, int, str | None, float | None, float]]) -> Iterator[int]:
    """For each visit under one id, the first visit of the same person. Only earlier visits decide."""
    people: list[_Person] = []
    for n_earlier, (_, visit, sex, age, year) in enumerate(visits):
        alike = [person for person in people if person.may_be(sex, age, year)]
        person = max(alike, key=lambda person: person.n_visits, default=_Person(visit))
        people += [] if alike else [person]
        # Under an id that many share, two people of one age and sex are still strangers.
        yield person.first_visit if len(people) <= 2 or person.n_visits > n_earlier / 2 else visit
        person.note(sex, age, year)


def part_strangers(db: DuckDBPyConnection) -> None:
    """Give the visits whose sex or age contradicts their patient id's earlier ones a `patient` of their own."""
    moved = []
    for _, group in groupby(db.execute(_DISAGREEING).fetchall(), itemgetter(0)):
        visits = list(group)
        firsts = zip(visits, _first_visits(visits), strict=True)
        moved += [(visit[1], first) for visit, first in firsts if first != visits[0][1]]
    if moved:
        lookups(db, strangers=pl.DataFrame(moved, ["visit", "first_visit"], orient="row"))
        db.execute(
            """UPDATE visits SET patient = -first_visit FROM strangers WHERE strangers.visit = visits.visit;
            INSERT INTO visit_warnings
            SELECT visit, 'Someone of another age or sex has the same patient id, so earlier visits may be missed'
            FROM strangers;
            INSERT INTO rejects
            SELECT 'emg_visit', visit_id, 'patient_id', 'shared with a stranger', patient_id
            FROM strangers JOIN visits USING (visit)"""
        )
