"""Tells a urine sediment's cell counts from blood's, where both are "WBC" per µL and no specimen is given.

A blood analyser counts in steps of 10 per µL at the finest, so however many patients have no white cells, blood gives
at most five different counts under 50. A label is judged on that, and never on its median.
"""

import polars as pl

from edrisk.clean.urine_strips import BLOOD_OR_URINE

# The cells per µL below which a count may be a sediment's, in a label that holds blood's counts too.
_DOUBTFUL_BELOW = {"white cells": 1_000, "red cells": 100_000}
_PER_MICROLITRE = r"(?i)^(?:个|cells?|\{cells\}|#)?\s*/\s*(?:[uµμ]l|mcl|mm\^?[3³])$"
_LOW_COUNT, _FEWEST_LOW_COUNTS = 50, 10
# Much urine has next to no cells. Blood whose unit has lost its "thousand" seldom reads under 2.
_CLEAR, _SMALLEST_CLEAR_SHARE = 2, 0.05
# Heavy pyuria or bleeding gives a few sediments a count like blood's.
_LARGEST_HEAVY_SHARE = 0.15

_COUNT, _ROWS = pl.col("written_number"), pl.col("n_rows")
_SOURCE = pl.concat_str("source_table", "label", "unit", separator=" | ")


def set_sediments_apart(meanings: pl.DataFrame, known: dict[str, bool]) -> tuple[pl.DataFrame, dict[str, bool]]:
    """The meanings with sediments' counts moved to the urine's item, and by such label, whether it holds blood's too.

    `known` are those that training found. In a label that holds both, a low count is set aside as `BLOOD_OR_URINE`.
    """
    is_count = pl.col("item").is_in(list(_DOUBTFUL_BELOW)) & pl.col("mapped_unit").str.contains(_PER_MICROLITRE)
    is_count &= (pl.col("specimen") == "") & _COUNT.is_not_null()
    counts = meanings.filter(is_count)
    if counts.is_empty():
        return meanings, known
    is_low = pl.col("item").replace_strict(_DOUBTFUL_BELOW, default=None) > _COUNT
    labels = counts.group_by(source=_SOURCE).agg(
        is_sediment=(_COUNT.filter(_COUNT < _LOW_COUNT).n_unique() >= _FEWEST_LOW_COUNTS)
        & (_ROWS.filter(_COUNT < _CLEAR).sum() >= _SMALLEST_CLEAR_SHARE * _ROWS.sum()),
        has_blood=_ROWS.filter(~is_low).sum() > _LARGEST_HEAVY_SHARE * _ROWS.sum(),
    )
    found = dict(sorted((dict(labels.filter("is_sediment").select("source", "has_blood").rows()) | known).items()))
    has_blood = _SOURCE.replace_strict(found, default=None, return_dtype=pl.Boolean)
    is_urine, is_doubtful = (is_count & ~has_blood).fill_null(False), (is_count & has_blood & is_low).fill_null(False)
    return meanings.with_columns(
        pl.when(is_urine).then(pl.col("item", "name") + " (urine)").otherwise(pl.col("item", "name")),
        standard_unit=pl.when(is_urine).then(pl.lit("/µL")).otherwise("standard_unit"),
        number=pl.when(is_urine).then(_COUNT).when(~is_doubtful).then("number"),
        reason=pl.when(is_doubtful).then(pl.lit(BLOOD_OR_URINE)).when(~is_urine).then("reason"),
        is_numeric=pl.col("is_numeric") & ~is_urine,
    ), found
