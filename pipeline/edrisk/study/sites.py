"""Which rows a site's models may learn from when it is held out, and whether two sites' equal ids are one patient."""

import numpy as np
import polars as pl
from scipy.sparse.csgraph import connected_components

from edrisk.core.errors import EdriskError
from edrisk.core.small_counts import FEWEST_SHOWN, count
from edrisk.study.cohort import FEWEST_PATIENTS, Cohort, fewest_of_an_outcome
from edrisk.study.cross_validation import Split

MOST_SITES = 50
NO_SITE = "(not recorded)"
# One patient's rows agree in sex, and in age to within these years, far more often than this share. Strangers' do not.
_YEARS, _AGREEING = 10, 0.7


def ids_across_sites(rows: pl.DataFrame) -> tuple[pl.Series, list[str]]:
    """Ids under which sites that each number their own patients share none, and a note if there are such sites.

    `rows` has site, patient_id, age and sex. Equal ids are one patient unless many of them show otherwise.
    """
    rows = rows.with_columns(pl.col("site").rank("dense") - 1)
    once = rows.drop_nulls("patient_id").unique(["site", "patient_id"], keep="first")
    differs = (pl.col("sex") != pl.col("sex_right")) | ((pl.col("age") - pl.col("age_right")).abs() > _YEARS)
    pairs = (
        once.join(once, on="patient_id")
        .filter(pl.col("site") < pl.col("site_right"))
        .group_by("site", "site_right")
        .agg(are_strangers=(pl.len() >= FEWEST_SHOWN) & (differs.fill_null(False).mean() > 1 - _AGREEING))
    )
    links = np.eye(rows["site"].n_unique())
    for one, other, are_strangers in pairs.iter_rows():
        links[one, other] = not are_strangers
    systems = connected_components(links, directed=False)[1]
    if (systems[pairs["site"].to_numpy()] == systems[pairs["site_right"].to_numpy()]).all():
        return rows["patient_id"], []
    ids = pl.Series(systems[rows["site"].to_numpy()]).cast(pl.String) + ":" + rows["patient_id"]
    return ids, ["Equal ids at different sites differ in age or sex, so they count as different patients."]


def site_splits(cohort: Cohort) -> tuple[dict[str, Split], list[str]]:
    """A split for each site that leaves enough to learn from, and notes on the rows that were set aside.

    Raises EdriskError if there is one site, or if none can be held out.
    """
    snapshots = cohort.snapshots
    sites, patients = snapshots.rows["site"].to_numpy(), snapshots.patients
    names, is_placed = sorted(set(sites) - {NO_SITE}), sites != NO_SITE
    if len(names) < 2:
        raise EdriskError(
            f"--by-site needs two sites or more, and {f'only {names[0]!r}' if names else 'none'} has rows to study. "
            "Leave it out, or hold out another file with --test-file."
        )
    splits, is_shared, bare = {}, np.zeros(len(sites), bool), snapshots.of_rows(snapshots.rows)
    for name in names:
        is_test = sites == name
        is_theirs = np.isin(patients, patients[is_test])
        is_shared |= is_theirs & ~is_test & is_placed
        # A row without a site may be the held-out site's.
        if fewest_of_an_outcome(bare.take(is_train := ~is_theirs & is_placed)) >= FEWEST_PATIENTS:
            splits[name] = Split(0, is_train, is_test)
    notes = []
    if is_shared.any():
        notes.append(
            f"{count(len(np.unique(patients[is_shared])))} patients, by their id or by identical rows, are at several "
            "sites. While one of those is held out, their rows at the others are not learned from."
        )
    if not is_placed.all():
        notes.append("The rows without a site are cross-validated, but have no part in holding sites out.")
    if not splits:
        cause = f"without any one site, fewer than {FEWEST_PATIENTS} patients of an outcome are left to learn from."
        raise EdriskError(" ".join([f"--by-site: {cause}", *notes]))
    return splits, notes
