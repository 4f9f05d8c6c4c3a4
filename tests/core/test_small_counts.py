from edrisk.core.small_counts import breakdown, count_in_words


def test_a_sentence_gives_no_count_from_1_to_9():
    assert list(map(count_in_words, (0, 1, 9, 10, 1_234))) == ["0", "fewer than 10", "fewer than 10", "10", "1,234"]


def test_a_breakdown_hides_its_largest_group_when_subtraction_would_reveal_a_small_count():
    assert breakdown({"high": 12, "low": 88}, beside=[60, 40]) == {"high": "12", "low": "88"}
    assert breakdown({"high": 3, "low": 97}, beside=[60, 40]) == {"high": "<10", "low": "hidden"}
    assert breakdown({"high": 12, "low": 88}, beside=[96, 4]) == {"high": "12", "low": "hidden"}
    assert breakdown({"high": 0, "low": 4}, beside=[4]) == {"high": "0", "low": "<10"}
