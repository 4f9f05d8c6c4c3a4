"""Whether a chart's words say that the patient breathes air or is given oxygen."""

import polars as pl

from edrisk.values.spelling import tidy

ROOM_AIR = "room air"
DEVICE = (
    r"\b(?:o2|oxygen|nasal|cannulae?|prongs|specs|n/?c|hf(?:nc|no|nov|not)|high.?flow|optiflow|airvo|vapotherm|"
    r"\w*mask|fm|hudson|venturi|nrbm?|nrm|non.?re.?breath\w*|reservoir|cpap|bi?pap|niv|nippv|vent|ventilat\w+|"
    r"intubated|ett|endotracheal|bvm|bag.valve|ambu|trach\w* collar|face tent|blow.?by|t.piece)\b|"
    "吸氧|给氧|氧气|鼻导管|鼻塞|面罩|高流量|呼吸机|机械通气|无创通气|插管"
)
_TAKEN_OFF = (
    rf"\b(?:no|not|nil|off|without)(?: (?:on|any|requiring|supplemental|additional))* (?:{DEVICE})(?: cannula)?|"
    rf"(?:{DEVICE}) (?:off|removed|stopped|discontinued|not required)|(?:未|不|无需?|停止?|没有)(?:吸氧|给氧)|脱氧"
)
# Cleaning hands on "y" as "yes", and "SM", the chart's code for a simple mask, as "small".
_GIVEN = (
    rf"{DEVICE}|^(?:yes|positive|on|o|small|rm|tm|cp|[vh] ?[2-6][0-9])$|"
    r"(?:[1-9]0?|\.[0-9]*[1-9]) ?(?:l|lpm|lit(?:re|er)s?)(?:\b|pm|nc)|(?:2[2-9]|[3-9][0-9]|100) ?%|[1-9] ?升"
)
_AIR = r"^(?:no|negative|off|a|no device)$|\b(?:air|roomair|ambient|r[/.]? ?a|o/?a|sv[ior]a)\b|\b21 ?%|^0 ?l|空气"


def is_on_oxygen(category: pl.Expr) -> pl.Expr:
    """True for words that name oxygen or a device, false for air, and null for others. A device outweighs air."""
    words = tidy(category).str.replace_all(_TAKEN_OFF, " air ").str.replace_all(r"(?:self|spont\w*).?ventilat\w+", "")
    # A percentage beside "air" is a saturation.
    words = pl.when(words.str.contains(_AIR)).then(words.str.replace_all(r"[3-9][0-9] ?%|100 ?%", "")).otherwise(words)
    return pl.when(words.str.contains(_GIVEN)).then(True).when(words.str.contains(_AIR)).then(False)
