"""The one definition of an episode: a visit's unbroken time at `high` or above, which staff see as one alert.

`mark` takes scores, and says of each row which episode it belongs to and whether it notifies. `summarise` makes a row
per episode of that. A row's notice depends on no later row, so replaying a history gives what running it live gave.

    episodes = summarise(mark(scores, settle=timedelta(hours=1)))
"""

from collections.abc import Sequence
from datetime import timedelta

import numpy as np
import polars as pl

from edrisk.safety.flag_subjects import flag_subjects

# The status of a row that stands for a visit which a run no longer lists.
GONE = "gone"
# A risk is clearly below `high` at this share of the cut, or less.
CLEARLY_BELOW = 0.75

_STATUS = pl.col("status")
IS_HIGH = pl.col("risk_band").is_in(["high", "very_high"]).fill_null(False)
_IS_VERY_HIGH = pl.col("risk_band").eq_missing("very_high")
_IS_EVENT, _IS_GONE = _STATUS == "event_recorded", _STATUS == GONE
# After the event there is no risk, so only the flags and warnings can tell.
_IS_BELOW = ~IS_HIGH & (_IS_EVENT | (pl.col("risk") <= CLEARLY_BELOW * pl.col("high_cut")).fill_null(False))
_IS_CLEAR = _IS_BELOW & pl.col("data_warning").is_null()
_DEFAULTS = {
    "status": pl.lit("in_department"),
    "red_flag": pl.lit(None, pl.String),
    "data_warning": pl.lit(None, pl.String),
    "may_notify": pl.lit(True),
}


def mark(scores: pl.DataFrame, settle: timedelta | pl.Expr, by: Sequence[str] = ("visit_id",)) -> pl.DataFrame:
    """Each visit's rows from its first at `high` on, in order, with what they mean for its alerts.

    `scores` has the columns `by`, `as_of`, `risk`, `risk_band` (after the red flags) and `high_cut`. It may have
    `status`, `red_flag`, `data_warning`, `flags` (see `flag_subjects`) and `may_notify`. Rows of one visit and as-of
    count in the order given. Other columns are kept, and these are added:

    - `episode`: a number, or null between two episodes.
    - `opens`: whether it is its episode's first row.
    - `notice`: `opened`, `very_high`, `red_flag` or null. A row gives one notice at most.
    - `new_flags`: the flags that nobody had been told of.
    - `ends`: on the row that ends its episode, `event`, `departed`, `gone`, `settled` or `unflagged`.
    - `is_needed`: whether the row matters. Those that do, followed by later scores, give the same episodes as all.
    """
    absent = {name: default for name, default in _DEFAULTS.items() if name not in scores.columns}
    rows = scores.with_columns(**absent)
    rows = rows.join(rows.filter(IS_HIGH).select(by), on=by, how="semi", maintain_order="left")
    rows = rows.sort(*by, "as_of", maintain_order=True)
    visit = rows.select(pl.struct(by).rle_id()).to_series().to_numpy()
    (is_high,) = _arrays(rows, IS_HIGH)
    is_kept = _latest(is_high) >= _latest(_changes(visit))
    rows, is_first = rows.filter(is_kept), _changes(visit[is_kept])
    if "flags" not in rows.columns:
        rows = rows.with_columns(flags=flag_subjects(rows["red_flag"]))

    is_high, is_very_high, is_below, is_clear, is_event, is_gone, may_notify = _arrays(
        rows, IS_HIGH, _IS_VERY_HIGH, _IS_BELOW, _IS_CLEAR, _IS_EVENT, _IS_GONE, pl.col("may_notify")
    )
    times = rows["as_of"].dt.epoch("us").to_numpy()
    wait = rows.with_columns(settle=settle)["settle"].dt.total_microseconds().to_numpy()
    rests, settles = (mask & (times - times[_latest(~mask)] >= wait) for mask in (is_below, is_clear))
    # A row in doubt closes no alert. But a warning can last the whole stay, and must not silence a second collapse.
    has_rested, has_settled = (_latest(mask) > _latest(is_high) for mask in (rests, settles))
    # A spell lasts until the visit rests, whatever its status. So a departure or event that is taken back raises
    # nothing again, and a flag from before the event is not new after it.
    begins_spell = is_high & (is_first | _previous(has_rested, False))
    spell = np.cumsum(begins_spell)
    bouts = _flag_bouts(rows, spell, times, wait, is_event)
    adds_flag, _ = _new_flags(bouts, is_high)
    tells_flag, new_flags = _new_flags(bouts, is_high & may_notify)
    latest_before_event = _latest(~is_event & ~is_gone)

    def with_first_after_event(mask: np.ndarray) -> np.ndarray:
        found = begins_spell | (is_event & mask)
        return begins_spell | (found & (_previous(_latest(found), -1) <= latest_before_event))

    # A rescued patient who is here and flagged has an open alert. It tells nobody until there is a new flag.
    opens, begins_news = with_first_after_event(is_high), with_first_after_event(adds_flag | tells_flag)

    may_tell = may_notify & is_high & (~is_event | tells_flag)
    notice = (
        pl.when(pl.Series(_first_since(may_tell, begins_news)))
        .then(pl.lit("opened"))
        .when(pl.Series(_first_since(may_tell & is_very_high, begins_news)))
        .then(pl.lit("very_high"))
        .when(pl.Series(tells_flag))
        .then(pl.lit("red_flag"))
    )
    is_after_event = is_event & (_latest(opens) > latest_before_event)
    is_watched = is_after_event | rows["status"].is_in(["in_department", "unscored"]).to_numpy()
    closes = _first_since(is_watched & has_settled, opens)
    is_within = _previous(_latest(closes), -1) < _latest(opens)
    rows = rows.with_columns(
        episode=pl.when(pl.Series(is_within)).then(pl.Series(np.cumsum(opens))),
        opens=opens,
        notice=notice,
        new_flags=new_flags,
    )
    rows = rows.with_columns(ends=_ends(rows, opens, is_watched, closes))
    masks = map(pl.Series, "abcd", (is_below, is_clear, rests, settles))
    flags = pl.col("flags").list.sort().list.join(";")
    state = pl.struct(_STATUS, "may_notify", flags, *masks, high=IS_HIGH)
    turns = _changes(rows.select(state.rle_id()).to_series().to_numpy()) | opens
    is_notable = turns | _previous(turns[::-1], True)[::-1] | adds_flag | _first_since(is_very_high, opens)
    is_peak = (pl.int_range(pl.len()) == pl.col("risk").arg_max()).over("episode").fill_null(False)
    return rows.with_columns(is_needed=pl.Series(is_notable) | is_peak | pl.col("notice").is_not_null())


def summarise(marked: pl.DataFrame, by: Sequence[str] = ("visit_id",)) -> pl.DataFrame:
    """A row per episode: the columns of the row that opened it, its `as_of` as `opened_at`, and what followed.

    That is `notified_at`, `n_notices`, `peak_risk`, `peak_at`, `peak_band`, every one of its `flags`, `last_high_at`,
    `last_seen_at`, `last_band`, `ended_at`, `ended_by` and `is_after_event`. An open episode has no `ended_at`.
    """
    as_of, band, ends = pl.col("as_of"), pl.col("risk_band"), pl.col("ends")
    # A departed visit is published again and again, but was last seen when it left.
    is_past_end = ends.is_not_null().cum_sum().over("episode") > ends.is_not_null().cast(pl.UInt32)
    is_seen = pl.col("opens") | ~(is_past_end | _IS_GONE | ends.eq_missing("event"))
    courses = (
        marked.drop_nulls("episode")
        .with_columns(is_seen=is_seen)
        .group_by("episode")
        .agg(
            notified_at=as_of.filter(pl.col("notice").is_not_null()).min(),
            n_notices=pl.col("notice").count(),
            peak_risk=pl.max("risk"),
            peak_at=as_of.get(pl.col("risk").arg_max().fill_null(0)),
            peak_band=pl.when(_IS_VERY_HIGH.any()).then(pl.lit("very_high")).otherwise(pl.lit("high")),
            flags=pl.col("flags").explode().drop_nulls().unique(maintain_order=True),
            last_high_at=as_of.filter("is_seen", IS_HIGH).last(),
            last_seen_at=as_of.filter("is_seen").last(),
            last_band=band.filter("is_seen").last(),
            ended_at=as_of.filter(ends.is_not_null()).first(),
            ended_by=ends.drop_nulls().first(),
            is_after_event=(_IS_EVENT | _IS_GONE).all(),
            was_event=_IS_EVENT.last(),
        )
    )
    openings = marked.filter("opens").drop("opens", "notice", "new_flags", "ends", "is_needed", "flags")
    episodes = openings.rename({"as_of": "opened_at"}).join(courses, on="episode", maintain_order="left")
    # An event's first row, or a rise after a rest in doubt, opens an episode and so ends the one before it.
    next_opening = pl.col("opened_at").shift(-1).over(by)
    is_cut_short = pl.col("ended_by").is_null() & next_opening.is_not_null()
    cause = (
        pl.when("was_event")
        .then(pl.lit("unflagged"))
        .when(_IS_EVENT.shift(-1))
        .then(pl.lit("event"))
        .otherwise(pl.lit("settled"))
    )
    return episodes.with_columns(
        ended_at=pl.coalesce("ended_at", next_opening),
        ended_by=pl.when(is_cut_short).then(cause).otherwise("ended_by"),
    ).drop("was_event")


def _ends(rows: pl.DataFrame, opens: np.ndarray, is_watched: np.ndarray, closes: np.ndarray) -> pl.Expr:
    """An episode that has not settled is ended by the rows after its last in the department, if there are any."""
    episode = np.cumsum(opens)

    def in_episode(mask: np.ndarray) -> np.ndarray:
        return np.isin(episode, episode[mask])

    last_watched = np.full(len(rows) + 1, -1)
    np.maximum.at(last_watched, episode[is_watched], np.flatnonzero(is_watched))
    is_left = (np.arange(len(rows)) > last_watched[episode]) & ~in_episode(closes)
    ending = np.zeros(len(rows), bool)
    # A death is often recorded after the departure, and says more.
    for has_status in _arrays(rows, _IS_EVENT, _STATUS == "departed", _IS_GONE):
        ending |= _first_since(is_left & has_status & ~in_episode(ending), opens)
    # A rescued patient's flags end with recovery, departure or death, and the row does not say which.
    settled = pl.when(_IS_EVENT).then(pl.lit("unflagged")).otherwise(pl.lit("settled"))
    left = _STATUS.replace("event_recorded", "event")
    return pl.when(pl.Series(closes)).then(settled).when(pl.Series(ending)).then(left)


def _flag_bouts(
    rows: pl.DataFrame, spell: np.ndarray, times: np.ndarray, wait: np.ndarray, is_event: np.ndarray
) -> pl.DataFrame:
    """A line per `row` and flag. A flag's next `bout` in a `spell` begins once it was seen to be gone for `wait`.

    A flag from before the event need not wait: if it was gone after the rescue, its return is a second collapse.
    """
    numbered = {"spell": spell, "at": times, "gone_if_by": _previous(times - wait, 0), "is_event": is_event}
    numbered["follows_event"] = is_event & _previous(is_event, False)
    was_gone = (pl.col("row").diff() > 1).fill_null(False)
    is_back = was_gone & (pl.col("at").shift() <= pl.col("gone_if_by"))
    has_relapsed = (was_gone & pl.col("follows_event")).cum_sum().cast(pl.Boolean) & ~pl.first("is_event")
    return (
        rows.select("flags", row=pl.int_range(pl.len()), **{name: pl.Series(each) for name, each in numbered.items()})
        .filter(pl.col("flags").list.len() > 0)
        .explode("flags")
        .with_columns(bout=is_back.cum_sum().over("spell", "flags"))
        .with_columns(has_relapsed=has_relapsed.over("spell", "flags", "bout"))
    )


def _new_flags(bouts: pl.DataFrame, counts: np.ndarray) -> tuple[np.ndarray, pl.Series]:
    """Whether each row that `counts` has flags which no such row had before in their bout, and which they are."""
    new = (
        bouts.filter(pl.Series(counts[bouts["row"].to_numpy()]))
        .unique(["spell", "flags", "bout", "has_relapsed"], keep="first", maintain_order=True)
        .group_by("row", maintain_order=True)
        .agg("flags")
    )
    place = np.full(len(counts), len(new))
    place[new["row"].to_numpy()] = np.arange(len(new))
    return place < len(new), pl.concat([new["flags"], pl.Series([[]], dtype=pl.List(pl.String))]).gather(place)


def _arrays(rows: pl.DataFrame, *conditions: pl.Expr) -> list[np.ndarray]:
    named = (condition.alias(str(position)) for position, condition in enumerate(conditions))
    return [column.to_numpy() for column in rows.select(named)]


def _latest(mask: np.ndarray) -> np.ndarray:
    """For each row, the position of the latest row so far that is in the mask, or -1."""
    return np.maximum.accumulate(np.where(mask, np.arange(len(mask)), -1))


def _previous(values: np.ndarray, first: int) -> np.ndarray:
    return np.insert(values, 0, first)[:-1]


def _changes(numbers: np.ndarray) -> np.ndarray:
    return np.diff(numbers.astype(np.int64), prepend=-1) != 0


def _first_since(mask: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Of the rows in the mask, the first at or after each start."""
    return mask & (_previous(_latest(mask), -1) < _latest(starts))
