import gzip

import pytest

from edrisk.core.errors import EdriskError
from edrisk.extract.files import read_text_table
from edrisk.schemas.source import TABLES


@pytest.fixture
def read(tmp_path):
    def run(text):
        (tmp_path / "rows.JSONL.gz").write_bytes(gzip.compress(text.encode()))
        return read_text_table(tmp_path / "rows.JSONL.gz")

    return run


def test_a_source_is_staged_as_its_csv_export_is(stage, save, warehouse, tmp_path):
    for name, rows in warehouse.items():
        rows.write_ndjson(tmp_path / f"{name}.ndjson")
    ours, theirs = stage(tmp_path), stage(save(warehouse, "csv"))
    assert ours.emg_visit["patient_id"].item() == "007"
    assert all(getattr(ours, name).equals(getattr(theirs, name)) for name in TABLES)


def test_cells_keep_their_digits_and_offsets_whatever_the_other_lines_hold(read):
    table = read(
        '\ufeff{"id": 12345678901234567890123, "at": "2021-03-14T10:15:00+08:00", "value": 4.1}\r\n\r\n'
        ' {"value": "<0.01", "id": "007", "at": null, "a/b\'s": true}'
    )
    assert table.to_dict(as_series=False) == {
        "id": ["12345678901234567890123", "007"],
        "at": ["2021-03-14T10:15:00+08:00", None],
        "value": ["4.1", "<0.01"],
        "a/b's": [None, "true"],
    }


def test_inner_objects_are_columns_and_lists_are_text(read):
    table = read('{"vitals": {"pulse": 72}, "complaint": ["fall", "胸痛"]}\n{"vitals": null, "complaint": "cough"}\n')
    assert table.to_dict(as_series=False) == {"vitals.pulse": ["72", None], "complaint": ["fall; 胸痛", "cough"]}


def test_a_key_that_first_appears_late_is_found(read):
    assert read('{"id": 1}\n' * 30_000 + '{"id": 2, "died": 1}').row(-1) == ("2", "1")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"id": 1}\n{"id": "SECRET"\n{"id": 3}\n', "not whole JSON"),
        ('{"id": 1}\n{"id": "SECRET', "not whole JSON"),
        ('[{"id": "SECRET"}]', "not JSON objects"),
        ("", "empty"),
    ],
)
def test_a_broken_file_is_refused_without_quoting_it(read, text, message):
    with pytest.raises(EdriskError, match=message) as caught:
        read(text)
    assert "SECRET" not in str(caught.value)
