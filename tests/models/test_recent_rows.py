import numpy as np

from edrisk.models import recent_rows
from edrisk.models.recent_rows import RecentRows


def doubling():
    asked = []

    def double(matrix):
        asked.append(matrix[:, 0].tolist())
        return 2 * matrix

    return RecentRows(double), asked


def test_only_new_and_changed_rows_are_worked_out():
    double, asked = doubling()
    double(np.array([[1, np.nan], [2, 5], [3, 5]]))
    later = np.array([[4, 0], [3, 5], [2, 6], [1, np.nan], [4, 0]])
    np.testing.assert_array_equal(double(later), 2 * later)
    assert asked == [[1, 2, 3], [4, 2]]


def test_the_least_recently_used_rows_are_forgotten(monkeypatch):
    # Three rows of one number, each with its result.
    monkeypatch.setattr(recent_rows, "MOST_BYTES", 3 * 16)
    double, asked = doubling()
    for rows in ([1.0, 2, 3], [1.0, 4], [1.0, 2, 3, 4], [5.0, 6, 7, 8]):
        assert double(np.array(rows)[:, None]).ravel().tolist() == [2 * row for row in rows]
    assert asked == [[1, 2, 3], [4], [2], [5, 6, 7, 8]]
