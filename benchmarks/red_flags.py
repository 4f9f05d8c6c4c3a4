"""Counts the real patients who get a red flag or a warning, and the events among them.

python benchmarks/red_flags.py DATA [--only NAME]

DATA holds the folders danish_ed, nhamcs and mimic_iv_demo. Each visit is judged at its last landmark. The MIMIC demo
has too few events to train on, so its figures leave out the warnings that depend on a model.
"""

import argparse
import logging
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from edrisk.core.output import print_table
from edrisk.features.fuzzy import FuzzyEvaluator
from edrisk.features.inputs import Inputs
from edrisk.runner.begin import begin_history
from edrisk.runner.execute import execute_all
from edrisk.safety.findings import WARNING
from edrisk.safety.ignorance import ignorance
from edrisk.safety.notes import gather, in_words, medians_of_history, notes_at
from edrisk.safety.red_flags import RedFlags
from edrisk.schemas.stage_order import CHECK, TRAIN
from edrisk.snapshots import build
from edrisk.workspace import artifacts
from edrisk.workspace.folder import Workspace
from edrisk.workspace.run import Run
from edrisk.workspace.training_data import all_snapshots
from edrisk.workspace.versions.card import read_card
from edrisk.workspace.versions.store import load_scorer

SETTINGS = {
    "danish_ed": 'outcome.horizon = "30d"\ntraining.landmarks = ["2h"]',
    "nhamcs": 'outcome.horizon = "7d"\ntraining.landmarks = ["15m"]',
    "mimic_iv_demo": 'sources.main.preset = "mimic-iv-ed"\noutcome.horizon = "30d"',
}
AFTER_EVERY_OUTCOME = datetime(2220, 1, 1, tzinfo=UTC)
LOOKS = """
SELECT snapshot AS look, visit, visit_id, age, moment AS taken_by, moment AS known_by
FROM moments JOIN visits USING (visit)
"""


def judged(run: Run, has_model: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A row per visit, and the notes behind them."""
    snapshots, red_flags = all_snapshots(run).latest(), RedFlags.load(run.rules)
    with artifacts.STAGED.connect(run, "main") as db:
        build.choose_rows(db, snapshots.rows)
        looks = db.sql(LOOKS).pl()
        found = notes_at(db, looks, red_flags, medians_of_history(db)).join(looks["look", "visit_id"], on="look")
        faults = db.sql(
            "SELECT visit_id, warning AS note FROM visit_warnings JOIN moments USING (visit) JOIN visits USING (visit)"
        )
        parts = [found.drop("taken_at"), faults.pl().with_columns(kind=pl.lit(WARNING))]
    rows = snapshots.rows.with_columns(is_high=None)
    if has_model:
        card, scorer = read_card(run.workspace, run.new_version), load_scorer(run.workspace, run.new_version)
        risks = scorer.risk(Inputs.of(snapshots, scorer.recipe, FuzzyEvaluator.load(run.rules)), card.champion)
        rows = rows.with_columns(is_high=risks >= card.bands.high)
        parts.append(ignorance(snapshots, card.items, red_flags.vital_items, card.familiar_ages or ()))
    notes = gather(*parts)
    return rows.join(in_words(notes), on="visit_id", how="left"), notes


def measure(name: str, data: Path, workspace: Workspace) -> None:
    workspace.config.write_text(f"sources.main.location = '{data.resolve() / name}'\n{SETTINGS[name]}")
    run, has_model = begin_history(workspace, AFTER_EVERY_OUTCOME), name != "mimic_iv_demo"
    execute_all(TRAIN if has_model else CHECK, run)
    rows, notes = judged(run, has_model)
    is_flagged, is_warned = pl.col("red_flag").is_not_null(), pl.col("data_warning").is_not_null()
    groups = {"everyone": pl.lit(True), "red flag": is_flagged, "warning": is_warned}
    if has_model:
        groups |= {"high by risk": pl.col("is_high"), "high by a flag alone": is_flagged & ~pl.col("is_high")}
    table = [
        (group, len(part), f"{len(part) / len(rows):.2%}", part["has_event"].sum())
        for group, rule in groups.items()
        for part in [rows.filter(rule)]
    ]
    print_table(pl.DataFrame(table, ["who", "visits", "share", "with an event"], orient="row"), name)
    causes = notes.group_by("kind", pl.col("note").str.replace(r" [<>]?-?\d.*", "")).agg(pl.n_unique("visit_id"))
    print_table(causes.sort("visit_id", descending=True).rename({"visit_id": "visits"}).head(15), "Commonest causes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=SETTINGS, action="append")
    options = parser.parse_args()
    logging.getLogger("edrisk").setLevel(logging.ERROR)
    for name in options.only or SETTINGS:
        with TemporaryDirectory() as scratch:
            measure(name, options.data, Workspace(Path(scratch)))


if __name__ == "__main__":
    main()
