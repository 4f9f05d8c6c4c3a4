from decimal import Decimal

import polars as pl
import pytest

from edrisk.core.errors import EdriskError
from edrisk.extract.cells import as_id, as_text


@pytest.mark.parametrize("cell", [1200, 1200.0, Decimal("1200.00"), " 1200\u00a0", "1200.0"])
def test_an_id_is_the_same_in_every_type(cell):
    assert as_id(pl.Series("visit_id", [cell]), "").to_list() == ["1200"]


@pytest.mark.parametrize(
    ("cells", "text"),
    [
        ([5.4, 100.0, 1e-7, 1e21, float("nan")], ["5.4", "100", "0.0000001", "1" + "0" * 21, None]),
        (pl.Series([5.4], dtype=pl.Float32), ["5.4"]),
        ([Decimal("5.40"), Decimal("10.00")], ["5.4", "10"]),
        ([True, False], ["true", "false"]),
        (["5,40", "007", " ", "NULL", "NA"], ["5,40", "007", None, None, "NA"]),
    ],
)
def test_values_become_their_shortest_exact_text(cells, text):
    assert as_text(pl.Series("value", cells), "").to_list() == text


def test_ids_that_a_float_has_rounded_are_refused():
    with pytest.raises(EdriskError, match="ids as text"):
        as_id(pl.Series("visit_id", [123456789012345678.0]), "emg_visit.visit_id")
