"""Takes off what an interface wrapped around a value: HTML entities and tags, HL7 escapes and structured numerics."""

import html
import re

import polars as pl

_MAY_BE_ENCODED = r"[&\\]|[<>=/]\^|^\s*(?:\^|%3[CEce])|</?[A-Za-z]+[^<>]*>"
_ENTITY = re.compile(r"&(?:amp;)*(#[0-9]{1,6};|#x[0-9a-f]{1,5};|[a-z]+[0-9]?;|[lg]t(?![a-z]))", re.IGNORECASE)
_TAG = re.compile(r"</?(?:b|i|u|p|br|em|div|font|span|strong)(?:[ /][^<>]*)?>", re.IGNORECASE)
_HL7_ESCAPES = {"F": "|", "S": "^", "T": "&", "R": "~", "E": "\\", "H": "", "N": "", ".br": " ", ".sp": " "}
_HL7_ESCAPE = re.compile(r"\\([FSTREHN]|\.br|\.sp|X(?:[0-7][0-9A-Fa-f])+)\\")
_URL_SIGN = re.compile(r"^\s*%(3[CE])", re.IGNORECASE)
# comparator ^ number ^ separator ^ number
_STRUCTURED_NUMERIC = re.compile(r"\s*([<>=]*)\^([^^]*)(?:\^([-+/:.]?)(?:\^([^^]*))?)?\^*\s*")
_COMPONENT_MARK = re.compile(r"\^(/)\^|(^\s*|[<>=])\^")


def decode(texts: pl.Series) -> pl.Series:
    """The same texts in the same order, as a person would have seen them on the sender's screen."""
    positions = texts.str.contains(_MAY_BE_ENCODED).arg_true()
    return texts.clone().scatter(positions, pl.Series(map(_decode, texts.gather(positions)), dtype=pl.String))


def _decode(text: str) -> str:
    text = _HL7_ESCAPE.sub(lambda m: bytes.fromhex(m[1][1:]).decode() if m[1][0] == "X" else _HL7_ESCAPES[m[1]], text)
    text = _ENTITY.sub(lambda m: html.unescape(f"&{m[1].lower()}"), text)
    text = _URL_SIGN.sub(lambda m: chr(int(m[1], 16)), _TAG.sub(" ", text))
    parts = _STRUCTURED_NUMERIC.fullmatch(text)
    return "".join(parts.groups("")) if parts else _COMPONENT_MARK.sub(r"\1\2", text)
