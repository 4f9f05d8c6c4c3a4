"""Measures the share of real complaints and diagnoses that merge into listed terms.

python benchmarks/terms.py DATA [--rules FOLDER] [--sample N]

DATA holds the folders mimic_iv_demo and nhamcs. A mention is one entry of a visit's list. It merges if all of its terms
are listed, and one with no term, such as a doubt or an arrest, is left out. `--rules` measures another folder of
rules, such as a stored model's, and `--sample` prints merges to read for wrong ones.
"""

import argparse
from pathlib import Path

import polars as pl

from edrisk.core.output import print_table
from edrisk.core.resources import RULES
from edrisk.text.events import EventRules
from edrisk.text.terms import TermRules


def mentions(data: Path) -> dict[str, pl.Series]:
    ed = data / "mimic_iv_demo" / "ed"
    diagnoses, triage = (pl.read_csv(ed / f"{name}.csv.gz", infer_schema=False) for name in ("diagnosis", "triage"))
    survey = pl.read_parquet(data / "nhamcs" / "emg_visit.parquet")
    return {
        "MIMIC complaints": triage["chiefcomplaint"].str.split(",").explode(),
        "MIMIC titles": diagnoses["icd_title"],
        "MIMIC codes": diagnoses.select(pl.format("ICD{}:{}", "icd_version", "icd_code")).to_series(),
        "NHAMCS codes": survey["diagnosis"].str.split(";").explode(),
    }


def read(rules: TermRules, texts: pl.Series) -> pl.DataFrame:
    """A row per text, in order, with its `terms` and whether it `merges`."""
    frame = texts.str.strip_chars().to_frame("text")
    term = pl.when("is_denied").then("no " + pl.col("term")).otherwise("term")
    found = rules.split(frame["text"].drop_nulls().unique()).group_by("text")
    terms = found.agg(terms=term.str.join(" | "), merges=pl.col("is_known").all())
    return frame.join(terms, on="text", how="left", maintain_order="left")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rules", type=Path, default=RULES)
    parser.add_argument("--sample", type=int, default=0)
    arguments = parser.parse_args()
    rules = TermRules(arguments.rules, EventRules.load(arguments.rules))
    sets = {name: read(rules, texts) for name, texts in mentions(arguments.data).items()}
    rows = [(name, found["merges"].count(), f"{found['merges'].mean():.1%}") for name, found in sets.items()]
    print_table(pl.DataFrame(rows, ["set", "mentions", "merged"], orient="row"))
    agree = sets["MIMIC titles"]["terms"].eq_missing(sets["MIMIC codes"]["terms"])
    print(f"MIMIC titles that give just the terms of their codes: {agree.mean():.1%}")
    for found in sets.values():
        merged = found.filter("merges").unique(maintain_order=True)
        for text, terms, _ in merged.sample(min(arguments.sample, len(merged)), seed=0).rows():
            print(f"{text} => {terms}")
