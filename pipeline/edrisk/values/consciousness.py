"""The level of consciousness that a chart's words describe, on the ACVPU scale."""

import polars as pl

from edrisk.values.spelling import tidy

_DENIED = r"(?:\b(?:no longer|not|no|non|never|isn't|doesn't|denies|without|nil)\b[ -]?)"
_STIMULUS = r"(?:\w+ )?(?:pain|noxious|sternal|trapezius|pressure)"
_SPEECH = r"(?:\w+ )?(?:voice|verbal|speech|name|sound|command)"
_NO_RESPONSE = (
    rf"(?:unrespons\w*|un(?:a)?rousable|{_DENIED}(?:respon|react|a?rous|wak)\w*|"
    r"(?:unable to|cannot|can't|could not) (?:be )?(?:a?rous|wak|woke|awaken)\w*)"
)
_IMPAIRED = (
    r"(?:confus|disorient|deliri|drows|letharg|somnol|obtund|stupor|coma|unconscious|unrespons|sedat|altered|"
    r"loss of consciousness)\w*"
)
_IMPAIRED_IN_CHINESE = "(?:意识障碍|意识丧失|意识模糊|意识改变|[浅深]?昏迷|嗜睡|昏睡|谵妄)"
_ORIENTED_TIMES = r"(?:\ba{1,2} ?(?:[&+/]|and)? ?o|orient\w*) ?[x×*]? ?"

# Applied in order. Each takes out what is denied or past, or puts a plain word for a phrase that would mislead.
_REWRITES = [
    (r"^a?c?vpu\W*|glasgow coma|格拉斯哥昏迷|^.*\bnow\b ?(\w)", "$1"),
    (r"\b(?:was|previously|usually|normally|baseline:?|sepsis|stroke|trauma) (?:alert|awake)(?: and orient\w+)?", ""),
    (r"\b(?:difficult|hard|slow) to (?:a?rouse|wake|respond)|\b(?:barely|poorly|minimally) responsive", "drowsy"),
    (r"\b(?:unable to|cannot|not) (?:assess|tell|determine)\w*(?: \w+)*", ""),
    (rf"{_DENIED}(?:(?:new|acute|any|obvious|signs? of|evidence of) )*{_IMPAIRED}(?:(?: n?or |/){_IMPAIRED})*", ""),
    (rf"{_IMPAIRED} ?[:=?-] ?(?:no|n|none|nil|absent)$", ""),
    (rf"(?:无|未见|未|否认|没有|不|非)(?:明显)?{_IMPAIRED_IN_CHINESE}(?:[、及或]?{_IMPAIRED_IN_CHINESE})*", ""),
    (rf"{_NO_RESPONSE} to {_SPEECH}\w*(?: \w+)?(?: n?or | and |/){_STIMULUS}", "unresponsive"),
    (rf"{_NO_RESPONSE} to {_SPEECH}|semi-? ?coma\w*|[浅轻]度?昏迷|对?(?:声音|语言|呼唤)(?:刺激)?无反应", " stupor "),
    (rf"{_NO_RESPONSE}(?: to {_STIMULUS})?", "unresponsive"),
    (rf"(?:{_DENIED}|\b(?:less|barely|semi)[ -]?)(?:fully |very )?(?:alert|awake|conscious)\b", "drowsy"),
    (r"\b(?:alert|awake|conscious) ?[:=?-] ?(?:no|n|false)$", "drowsy"),
    (rf"{_DENIED}(?:fully )?orient\w*|{_ORIENTED_TIMES}[0-2]\b|orient\w* to (?:self|person) only", "confused"),
    (rf"\balert\W+(?:and )?respon\w+ to {_SPEECH}", "alert"),
]
# The worst level that the words show is the one that counts.
_LEVELS = {
    "unresponsive": r"unrespons|unconscious|\bcoma(?:tose)?\b|loss of consciousness|"
    "昏迷|无反应|没有反应|无意识|意识丧失|不省人事|呼之不应",
    "pain": rf"^pain(?:ful)?(?: only| stimul\w+| respons\w+)?$|\b(?:to|from) {_STIMULUS}|stupor|sopor|"
    "昏睡|(?:疼痛|刺痛)(?:刺激)?(?:有反应|可唤醒|睁眼)",
    "voice": rf"^(?:voice|verbal)(?: only| stimul\w+| respons\w+)?$|\bto {_SPEECH}|drows|letharg|somnol|obtund|sedated|"
    r"\ba?rousable|(?:reduced|decreased|depressed) (?:level|conscious|loc|gcs|respons)|"
    "嗜睡|不清|欠清|未清醒|意识障碍|(?:声音|语言)(?:刺激)?有反应|呼之[能可]应|可唤醒",
    "confused": r"confus|disorient|deliri|\baltered|\bams\b|muddled|post-? ?ictal|"
    "模糊|谵妄|混乱|恍惚|朦胧|淡漠|定向力?障碍",
    "alert": rf"\b(?:alert|awake|conscious|oriented|orientated)\b|{_ORIENTED_TIMES}(?:[34]\b|$)|"
    "清醒|清楚|清晰|神清|神志清|意识清|^清$",
}


def consciousness_level(category: pl.Expr) -> pl.Expr:
    """`alert`, `confused`, `voice`, `pain` or `unresponsive`; null for unknown words.

    Words that only say that the patient is not alert give `voice`, the best that such a patient can be.
    """
    words = tidy(category)
    for pattern, plain in _REWRITES:
        words = words.str.replace_all(pattern, plain)
    # A letter of the scale stands alone or before its gloss, as in "U - Unresponsive".
    found = pl.coalesce(
        pl.when(pl.field("words").str.contains(rf"^\(?{level[0]}(?:\W*$| ?[-:=^()])|{pattern}")).then(pl.lit(level))
        for level, pattern in _LEVELS.items()
    )
    # Through a field, or Polars would rewrite the words once for each level.
    return pl.struct(words=words).struct.with_fields(level=found).struct.field("level")
