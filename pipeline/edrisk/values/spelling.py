"""One spelling for texts that differ only in case, width or spacing."""

from collections.abc import Iterable

import polars as pl


def tidy(text: pl.Expr) -> pl.Expr:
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
    return (
        pl.DataFrame({"word": list(words)}, schema={"word": pl.String}).select(tidy(pl.col("word")))["word"].to_list()
    )


def distinct(texts: pl.Series) -> pl.DataFrame:
    return texts.cast(pl.String).unique(maintain_order=True).to_frame("text")
