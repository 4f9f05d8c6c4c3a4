"""One spelling for texts that differ only in case, width or spacing."""

from collections.abc import Iterable

import polars as pl


def tidy(text: pl.Expr) -> pl.Expr:
    """The text trimmed and in lower case, with one spelling for widths, dashes and spaces. ³ becomes ^3."""
    return (
        # Without the caret, normalising would turn 10³ into 103.
        text.str.replace_all("([⁰¹²³⁴-⁹]+)", "^$1")
        .str.normalize("NFKC")
        .str.to_lowercase()
        .str.replace_all("[−–—]", "-")
        .str.replace_all(r"[\s\u200b\ufeff]+", " ")
        .str.strip_chars(" ")
    )


def tidy_words(words: Iterable[str]) -> list[str]:
    """Each word as `tidy` spells it, in order."""
    return (
        pl.DataFrame({"word": list(words)}, schema={"word": pl.String}).select(tidy(pl.col("word")))["word"].to_list()
    )


def distinct(texts: pl.Series) -> pl.DataFrame:
    """A frame whose one column, `text`, has each text once, in order of first appearance."""
    return texts.cast(pl.String).unique(maintain_order=True).to_frame("text")
