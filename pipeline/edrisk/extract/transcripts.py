"""Tells a database client's own lines from the rows that it printed: rules, prompts, counts and timings."""

import re

_RULE = r"(?=.*--)[-+|,;\t ]+"
_REMARKS = (
    # sqlcmd and psql count in the server's language: "(2 rows affected)", "(2 rows)", "(2 行受影响)".
    r"\([0-9]+ ?[^\W\d][^0-9,;|\t]{0,40}\)",
    r"(?:[0-9]+|no) (?:rows?|record\(s\)) selected\.?",
    r"已选择 ?[0-9]+ ?行。?|未选定行",
    r"[0-9]+ rows? in set \([0-9.]+ sec\)",
    r"(?:Completion time|Elapsed|Time): [0-9][-+0-9:.T ]*(?:ms.*)?",
    r"Warning: Null value is eliminated by an aggregate or other SET operation\.",
)
_OWN_LINE = re.compile(rf"{_RULE}|\s*(?:{'|'.join(_REMARKS)})[,;|\s]*|SQL> .*")


def is_clients_line(line: str) -> bool:
    """Whether sqlcmd, psql, SQL*Plus or the like wrote this line around the rows."""
    return _OWN_LINE.fullmatch(line) is not None
