"""Counts how many of the MIMIC-IV demo's commonest lab labels the vocabulary knows.

python benchmarks/item_names.py DATA [--rules FOLDER] [--top N]

DATA holds the folder mimic_iv_demo. A label counts once for each fluid, with the unit that it has most often.
"""

import argparse
from pathlib import Path

import polars as pl

from edrisk.core.resources import RULES
from edrisk.values.vocabulary import Vocabulary


def commonest_labels(hospital: Path, top: int) -> pl.DataFrame:
    """The `label`, `specimen` and `unit` of the labels with the most results."""
    results, names = (
        pl.read_csv(hospital / f"{name}.csv.gz", infer_schema=False) for name in ("labevents", "d_labitems")
    )
    labels = results.join(names, on="itemid").group_by("label", specimen="fluid")
    counts = labels.agg(pl.len(), unit=pl.col("valueuom").mode().sort().first())
    return counts.sort("len", "label", "specimen", descending=[True, False, False]).head(top)


def main() -> None:
    """Print the count, and the labels that are not known."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rules", type=Path, default=RULES, help="another folder of rules, such as a model's")
    parser.add_argument("--top", type=int, default=100)
    options = parser.parse_args()
    labels = commonest_labels(options.data / "mimic_iv_demo" / "hosp", options.top)
    found = Vocabulary.load(options.rules).resolve(labels)
    unknown = found.filter(~pl.col("is_known"))
    print(f"{len(found) - len(unknown)} of the {len(found)} commonest labels are known. The others:")
    for label, specimen in unknown.select("label", "specimen").iter_rows():
        print(f"- {label} ({specimen})")


if __name__ == "__main__":
    main()
