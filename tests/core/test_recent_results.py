import polars as pl

from edrisk.core import recent_results
from edrisk.core.recent_results import RecentResults


def letters():
    asked = []

    def split(texts):
        asked.append(texts["text"].to_list())
        return texts.with_columns(letter=pl.col("text").str.extract_all("[a-z]")).explode("letter").drop_nulls("letter")

    remembered = RecentResults(split)
    return lambda *texts: remembered(pl.DataFrame({"text": texts}, {"text": pl.String})).rows(), asked


def test_only_new_keys_are_worked_out_and_each_key_gets_its_own_rows_in_order():
    split, asked = letters()
    assert split() == []
    split("ab", "1", None, "c")
    assert split("d", "1", "ab", None, "d") == [("d", "d"), ("ab", "a"), ("ab", "b"), ("d", "d")]
    assert split("c") == [("c", "c")]
    assert asked == [[], ["ab", "1", None, "c"], ["d"]]


def test_everything_is_forgotten_once_it_is_too_much(monkeypatch):
    monkeypatch.setattr(recent_results, "MOST_BYTES", 1_000)
    split, asked = letters()
    for text in ("a", "a", "b" * 100, "a"):
        assert len(split(text)) == len(text)
    assert asked == [["a"], ["b" * 100], ["a"]]
