import polars as pl
import pytest

from edrisk.values.item_keys import ItemKey, key_part, split_key, without_unit


@pytest.mark.parametrize(
    ("key", "parts", "plain"),
    [
        ("heart rate", ("heart rate", None, None), "heart rate"),
        ("glucose (csf, urine)", ("glucose", "csf, urine", None), "glucose (csf, urine)"),
        ("lactate [no unit]", ("lactate", None, "no unit"), "lactate"),
        ("white cells (urine) [/hpf]", ("white cells", "urine", "/hpf"), "white cells (urine)"),
        ("egfr [ml/min (1.73 m2)]", ("egfr", None, "ml/min (1.73 m2)"), "egfr"),
        ("pao2 (venous) [mm[hg]]", ("pao2", "venous", "mm[hg]"), "pao2 (venous)"),
    ],
)
def test_a_key_and_a_column_of_keys_have_the_same_parts(key, parts, plain):
    assert (split_key(key), split_key(key).without_unit) == (parts, plain)
    columns = {part: key_part(pl.lit(key), part) for part in ItemKey._fields}
    assert pl.select(**columns, plain=without_unit(pl.lit(key))).row(0) == (*parts, plain)
