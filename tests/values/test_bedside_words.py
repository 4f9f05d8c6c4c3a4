import polars as pl
import pytest

from edrisk.values.consciousness import consciousness_level
from edrisk.values.oxygen import is_on_oxygen

LEVELS = {
    "alert": [
        "a", "alert", "a&ox4", "aao x3", "a/o", "alert and oriented", "alert, not confused", "alert, no pain",
        "神志清楚", "awake, no new confusion", "was drowsy, now alert", "a - alert", "意识清楚,无嗜睡",
        "alert, responds to voice",
    ],
    "confused": ["c", "confused", "a&ox1", "alert but disoriented", "awake, not oriented", "altered", "意识模糊"],
    "voice": [
        "v", "voice", "not alert", "was alert, hard to rouse", "no longer awake", "obtunded", "drowsy",
        "alert to voice", "avpu: v", "神志不清",
    ],
    "pain": ["p", "pain", "responds to painful stimuli", "no response to voice", "stuporous", "浅昏迷"],
    "unresponsive": [
        "u", "u - unresponsive", "comatose", "no response to pain", "not responding", "深昏迷", "呼之不应",
    ],
    None: [
        "no", "yes", "negative", "asleep", "not confused", "not unconscious", "无昏迷", "see flowsheet", "c/o pain",
        None,
    ],
}  # fmt: skip
OXYGEN = {
    False: [
        "no", "negative", "room air", "none (room air)", "r/a", "not on oxygen", "off o2", "self ventilating in air",
        "未吸氧",
    ],
    True: ["yes", "nasal cannula", "2l nc", "15l", "non-rebreather mask", "v28", "bipap", "40%", "鼻导管吸氧"],
    None: ["other", "see flowsheet", None],
}  # fmt: skip


@pytest.mark.parametrize(("meaning", "cases"), [(consciousness_level, LEVELS), (is_on_oxygen, OXYGEN)])
def test_words_give_their_meaning(meaning, cases):
    expected = {word: meant for meant, words in cases.items() for word in words}
    assert dict(pl.DataFrame({"word": list(expected)}).with_columns(meant=meaning(pl.col("word"))).rows()) == expected
