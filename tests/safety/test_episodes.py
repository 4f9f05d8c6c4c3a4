import random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from edrisk.core.resources import RULES
from edrisk.safety.episodes import mark, summarise
from edrisk.safety.flag_subjects import flag_subjects
from edrisk.safety.red_flags import RedFlags
from tests.safety.courses import RISKS, SETTLE, START, STEP, scores


def told(course: str) -> tuple[str, str]:
    """The episodes as "first step-last step ending", and the notices as "step kind"."""
    marked = mark(scores(course), SETTLE)
    episodes = [
        f"{(opened - START) // STEP}-{f'{(ended - START) // STEP} {how}' if ended else ''}{'*' * is_after}"
        for opened, ended, how, is_after in summarise(marked)[
            "opened_at", "ended_at", "ended_by", "is_after_event"
        ].rows()
    ]
    notices = [f"{(at - START) // STEP} {kind}" for at, kind in marked.drop_nulls("notice")["as_of", "notice"].rows()]
    return ", ".join(episodes), ", ".join(notices)


@pytest.mark.parametrize(
    ("course", "episodes", "notices"),
    [
        ("low near low", "", ""),
        ("low high near high near near near high", "1-", "1 opened"),
        ("high low edge low high", "0-2 settled, 4-", "0 opened, 4 opened"),
        ("high low high low near low high", "0-", "0 opened"),
        ("high low doubtful doubtful unscored unscored low", "0-", "0 opened"),
        ("high very high very", "0-", "0 opened, 1 very_high"),
        ("very very low low very", "0-3 settled, 4-", "0 opened, 4 opened"),
        ("low+K low low+K high+K+Na low+Na", "0-", "0 opened, 3 red_flag"),
        # A second collapse: under a warning that lasts, or of an item that had recovered while another had not.
        ("high doubtful doubtful doubtful high", "0-4 settled, 4-", "0 opened, 4 opened"),
        ("high doubtful high", "0-", "0 opened"),
        ("low+K+Na low+Na low+Na low+K+Na", "0-", "0 opened, 3 red_flag"),
        ("high+K+Na event+Na event+Na event+K+Na", "0-1 event, 1-*", "0 opened, 3 opened"),
        ("unscored+K unscored gone", "0-2 gone", "0 opened"),
        # Runs were stopped in between.
        ("high - - - - high - - - low", "0-9 settled", "0 opened"),
        ("low departed:high departed:high departed:high gone", "1-1 departed", "1 opened"),
        ("high departed:low departed:low departed:low gone", "0-1 departed", "0 opened"),
        ("high departed:high departed:high+K", "0-1 departed", "0 opened, 2 red_flag"),
        ("high departed:low departed:low departed:low+K", "0-1 departed, 3-3 departed", "0 opened, 3 opened"),
        ("high departed:low departed:low event", "0-3 event", "0 opened"),
        # Rescued, and still here with the old flag: the alert is open, and nobody is paged again.
        ("high+K event+K event+K", "0-1 event, 1-*", "0 opened"),
        ("high+K event+K event+K event event gone", "0-1 event, 1-4 unflagged*", "0 opened"),
        # The rescue cleared the flag, and it is back within the hour. That pages once, however it then hovers.
        ("high+K event event+K", "0-1 event, 2-*", "0 opened, 2 opened"),
        ("high+K event+K event event+K event event+K", "0-1 event, 1-*", "0 opened, 3 opened"),
        ("high+K event+Na event event+Na", "0-1 event, 1-*", "0 opened, 1 opened"),
        ("high+K event+K+pH event+pH event+Na", "0-1 event, 1-*", "0 opened, 1 opened, 3 red_flag"),
        ("high+K event event event+K event event", "0-1 event, 3-5 unflagged*", "0 opened, 3 opened"),
        ("low event event+K gone", "2-3 gone*", "2 opened"),
        # The source takes a departure, an event or a deletion back.
        ("high departed:high departed:high departed:high high", "0-", "0 opened"),
        ("high event high", "0-", "0 opened"),
        ("high gone high", "0-", "0 opened"),
        ("high departed:low departed:low near high", "0-3 settled, 4-", "0 opened, 4 opened"),
        ("high+K event+K high+K", "0-1 event, 1-", "0 opened"),
        ("event+K high+K event+K", "0-2 event, 2-*", "0 opened"),
        # A backfilled row tells nobody, and takes no notice from a live one.
        ("~very+K ~near high very very+K", "0-", "2 opened, 3 very_high, 4 red_flag"),
        ("~high+K event+K", "0-1 event, 1-*", "1 opened"),
    ],
)
def test_a_course_gives_these_episodes_and_notices(course, episodes, notices):
    assert told(course) == (episodes, notices)


def test_an_episode_keeps_its_opening_its_peak_and_its_last_sight():
    course = "low near+K very high+Na departed:near departed:near gone"
    (episode,) = summarise(mark(scores(course), SETTLE)).to_dicts()
    assert (episode["risk"], episode["risk_band"], episode["red_flag"]) == (0.16, "high", "K 1 mmol/L")
    assert (episode["peak_risk"], episode["peak_band"], episode["peak_at"]) == (0.6, "very_high", START + 2 * STEP)
    assert (episode["last_seen_at"], episode["last_band"]) == (START + 4 * STEP, "moderate")
    assert (episode["flags"], episode["n_notices"]) == (["K", "Na"], 3)


def test_a_promotion_is_judged_by_each_rows_own_cut():
    rows = scores("high near near near").with_columns(high_cut=pl.Series([0.2, 0.2, 0.4, 0.4]))
    assert summarise(mark(rows, SETTLE))["ended_at"].to_list() == [START + 3 * STEP]


def test_the_needed_rows_and_later_scores_give_what_all_rows_give():
    words = [*RISKS, "low", "low", "low+K", "high+Na", "event", "event+K", "event+pH", "gone", "departed:low"]
    words += ["doubtful", "low+K+Na", "departed:high", "~high", "~low+K", "unscored"]
    chance = random.Random(0)
    courses = [" ".join(f"{chance.choice(words)} " * chance.randint(1, 5) for _ in range(8)) for _ in range(300)]
    rows = pl.concat(scores(course, f"v{number}") for number, course in enumerate(courses))
    rows = rows.with_columns(pl.col("risk") * pl.Series([chance.uniform(0.9, 1) for _ in range(len(rows))]))
    kept, notices = rows.clear(), []
    for _, run in rows.sort("as_of").group_by("as_of", maintain_order=True):
        marked = mark(pl.concat([kept, run]), SETTLE)
        notices.append(marked.filter(as_of=run["as_of"][0]).drop_nulls("notice"))
        kept = marked.filter("is_needed").select(rows.columns)
    whole, columns = mark(rows, SETTLE), ["visit_id", "as_of", "notice", "new_flags"]
    assert len(kept) < len(whole)
    assert_frame_equal(pl.concat(notices)[columns], whole.drop_nulls("notice")[columns], check_row_order=False)
    assert_frame_equal(summarise(mark(kept, SETTLE)), summarise(whole))


def test_a_flag_is_known_by_its_item_and_side():
    flags = {
        "Potassium 7.1 mmol/L; Lactate >15 mmol/L": ["Potassium high", "Lactate"],
        "Potassium 2.1 mmol/L, reported after departure": ["Potassium low"],
        "Systolic pressure unmeasurable; Glucose too high to measure": ["Systolic pressure low", "Glucose high"],
        "pH 6.9; PaCO2 90 mmHg; Base excess -15 mmol/L": ["pH low", "PaCO2 high", "Base excess"],
        "Glucose 600; Consciousness: unresponsive": ["Glucose high", "Consciousness"],
        "Complaint of seizure, not assessed since": ["Complaint of seizure, not assessed since"],
        None: [],
    }
    assert flag_subjects(pl.Series(list(flags)), RedFlags.load(RULES)).to_list() == list(flags.values())
