"""The gates of a night."""

from edrisk.run import Counts, Run


def extraction(run: Run, site: str) -> Counts:
    return {}


def snapshots(run: Run, site: str) -> Counts:
    return {}


def imputation(run: Run, site: str) -> Counts:
    return {}


def diagnoses(run: Run, site: str) -> Counts:
    return {}


def undersampling(run: Run, site: str) -> Counts:
    return {}


def scoring(run: Run, site: str) -> Counts:
    return {}
