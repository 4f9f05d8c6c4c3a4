"""Times, counts and engineers' sentences, as the pages give them to a reader on the ward."""

import re
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from markupsafe import Markup, escape

from edrisk.core.small_counts import FEWEST_SHOWN, count_in_words

_BANDS = {"none": "unrated", "very_high": "very high"}
# As the gates' sentences have them: "22 of 61 visits", "most of 61 visits", "23, where about 30 are usual".
_NUMBER = r"(?<![\w.,])(?<!than )(?<!about )(\d(?:,?\d)+)"
_SHARE = re.compile(rf"(?:{_NUMBER}|(all|most)) of {_NUMBER}(?= [a-z])")
_COUNT = re.compile(rf"{_NUMBER}(?=, where| visits)")


def day(when: date | str) -> str:
    """As in "Sun 1 Mar 2026"."""
    when = date.fromisoformat(when) if isinstance(when, str) else when
    return f"{when:%a} {when.day} {when:%b %Y}"


def moment(when: datetime, timezone: str) -> str:
    """As in "Sun 1 Mar 2026, 02:00 CET"."""
    local = when.astimezone(ZoneInfo(timezone))
    return f"{day(local)}, {local:%H:%M %Z}"


def duration(span: timedelta) -> str:
    """In the largest unit of which there are a few: "40 minutes", "36 hours", "5 days"."""
    for unit, name, most in ((60, "minute", 119), (3600, "hour", 72)):
        if (number := round(span.total_seconds() / unit)) <= most:
            return f"{number} {name}{'s' * (number != 1)}" if number > 0 else "less than a minute"
    return f"{span.days:,} days"


def listed(names: Iterable[str]) -> str:
    """As in "north, south and west", each once."""
    *others, last = dict.fromkeys(names)
    return f"{', '.join(others)} and {last}" if others else last


def band(name: str) -> str:
    """A band's name in a sentence. "none" stands for a `low` that was not earned."""
    return _BANDS.get(name, name)


def roughly(number: int) -> str:
    """A count to the nearest ten, for one that overlaps another on its page and so may differ from it by a few."""
    return f"about {(number + 5) // 10 * 10:,}" if number >= FEWEST_SHOWN else count_in_words(number)


def with_rough_counts(sentence: str) -> str:
    """A gate's sentence without its totals, which would differ from the page's own by the few who have no risk."""

    def share(found: re.Match[str]) -> str:
        if found[2]:
            return f"{found[2]} of the"
        twentieths = round(20 * _number(found[1]) / _number(found[3]))
        return f"{'under 5%' if not twentieths else f'about {5 * twentieths}%'} of the"

    return _COUNT.sub(lambda found: roughly(_number(found[1])), _SHARE.sub(share, sentence))


def _number(text: str) -> int:
    return int(text.replace(",", ""))


def with_code(sentence: str) -> Markup:
    """The sentence as HTML, with whatever stands between backticks set as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(sentence))))
