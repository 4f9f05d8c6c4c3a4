"""The gates of a training run."""

from edrisk.run import Counts, Run


def extraction(run: Run, site: str) -> Counts:
    return {}


def snapshots(run: Run) -> Counts:
    return {}


def imputation(run: Run) -> Counts:
    return {}


def diagnoses(run: Run) -> Counts:
    return {}


def undersampling(run: Run) -> Counts:
    return {}


def scoring(run: Run) -> Counts:
    return {}
