"""The lists of tests, diagnoses, drugs and phrases, and drawing from them."""

from pathlib import Path

import numpy as np
import polars as pl

_FOLDER = Path(__file__).parent / "catalogues"


def read(name: str) -> pl.DataFrame:
    """The table in catalogues/NAME.csv."""
    return pl.read_csv(_FOLDER / f"{name}.csv", infer_schema_length=None)


def draw(entries: pl.DataFrame, propensity: dict[str, np.ndarray], rng: np.random.Generator) -> pl.DataFrame:
    """Give entries to visits, as rows of `visit` and `text`.

    An entry is drawn `rate` times per visit on average, and goes to visits in proportion to their propensity for its
    `driver`. A visit gets it once at most, in one of its `spellings`.
    """
    entries = entries.with_row_index("entry")
    parts = []
    for group in entries.partition_by("driver", maintain_order=True):
        weight, rates = propensity[group["driver"][0]], group["rate"].to_numpy()
        visit = np.repeat(np.arange(len(weight)), rng.poisson(rates.sum() * weight / (weight.mean() or 1)))
        entry = rng.choice(group["entry"].to_numpy(), len(visit), p=rates / rates.sum())
        parts.append(pl.DataFrame({"visit": visit, "entry": entry}))
    drawn = pl.concat(parts).unique(maintain_order=True)
    return drawn.select("visit", text=_spell(entries, drawn["entry"].to_numpy(), rng))


def choose(entries: pl.DataFrame, visit: np.ndarray, rng: np.random.Generator) -> pl.DataFrame:
    """Give each of these visits one entry, as rows of `visit` and `text`."""
    rates = entries["rate"].to_numpy()
    entry = rng.choice(len(rates), len(visit), p=rates / rates.sum())
    return pl.DataFrame({"visit": visit, "text": _spell(entries, entry, rng)})


def _spell(entries: pl.DataFrame, entry: np.ndarray, rng: np.random.Generator) -> pl.Series:
    spellings = entries["spellings"].str.split("|")
    counts = spellings.list.len().to_numpy().astype(np.int64)
    return spellings.explode().gather((counts.cumsum() - counts)[entry] + rng.integers(counts[entry]))
