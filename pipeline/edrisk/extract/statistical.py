"""Reads the data sets of SAS, SPSS and Stata, so that their cells say what they would in a CSV export."""

import codecs
import math
import mmap
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from edrisk.core.errors import EdriskError
from edrisk.extract.cells import as_text

_BATCH_CELLS = 5_000_000
_XPORT_RECORD = 80
_DAY = 86_400
_1960, _1582 = datetime(1960, 1, 1), datetime(1582, 10, 14)
# The codes that by custom stand for an answer that is no number.
_NO_NUMBER_CODES = (9, 77, 88, 96, 97, 98, 99)


class _TimeFormat(NamedTuple):
    """The display formats that mark a number as a time, its zero, the seconds in its unit, and its spelling."""

    pattern: str
    epoch: datetime
    seconds: float
    spelling: str


_DATE, _TIME, _CLOCK = "%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%H:%M:%S"
# The reader's own lists lack many formats, whose times would come as plain numbers.
_SAS_TIMES = (
    _TimeFormat(r"[BE]8601D[ZX]|IS8601DZ", _1960, 1, f"{_TIME}Z"),
    _TimeFormat(r"DATETIME|(DATE|MDY)AMPM|NLDATM.*|DTDATE|DTWKDATX|([BE]|IS)8601(D[TN]|LX)|...DFDT", _1960, 1, _TIME),
    _TimeFormat(r"TIME(AMPM)?|TOD|HHMM|NLTIM.*|([BE]|IS)8601TM", _1960, 1, _CLOCK),
    _TimeFormat(r"DATE|(DDMMYY|MMDDYY|YYMMDD)[BCDNPS]?|(WEEK|WORD)DAT[EX]|([BE]|IS)8601DA", _1960, _DAY, _DATE),
    _TimeFormat(r"NLDATE.*|JULIAN|MINGUO|NENGO|...DF(D[DE]|W[DK]X)", _1960, _DAY, _DATE),
)
_SPSS_TIMES = (
    _TimeFormat(r"DATETIME|YMDHMS", _1582, 1, _TIME),
    _TimeFormat(r"[AEJS]?DATE", _1582, 1, _DATE),
    _TimeFormat(r"TIME", _1960, 1, _CLOCK),
)
_STATA_TIMES = (
    _TimeFormat(r"%-?TCH[^DYNJ]*", _1960, 0.001, _CLOCK),
    _TimeFormat(r"%-?TC.*", _1960, 0.001, _TIME),
    _TimeFormat(r"%-?T?D.*", _1960, _DAY, _DATE),
)
_FORMATS = {
    ".sas7bdat": ("read_sas7bdat", _SAS_TIMES),
    ".xpt": ("read_xport", _SAS_TIMES),
    ".sav": ("read_sav", _SPSS_TIMES),
    ".zsav": ("read_sav", _SPSS_TIMES),
    ".dta": ("read_dta", _STATA_TIMES),
}
STATISTICAL = tuple(_FORMATS)


def read_data_set(path: Path, encoding: str, wanted: Collection[str] = ()) -> pl.DataFrame:
    """The whole file. Times are ISO text, labelled values are their labels, and every kind of missing value is null.

    A labelled column such as `sex` also comes with its codes, if `sex_code` is `wanted`. An `encoding` other than
    UTF-8 overrules the file's own. Raises UnicodeError for text that is not in the encoding.
    """
    # It takes a while to import, and most sources do not need it.
    import pyreadstat

    suffix = path.suffix.lower()
    reader, time_formats = _FORMATS[suffix]
    if suffix == ".xpt":
        _require_one_whole_member(path)
    # The reader would report a file that may not be opened as a damaged one.
    with path.open("rb"), _faults(pyreadstat.ReadstatError, pyreadstat.PyreadstatError):
        read = partial(getattr(pyreadstat, reader), path, output_format="dict", disable_datetime_conversion=True)
        read = partial(read, encoding=_encoding(path, read, encoding))
        _, about = read(metadataonly=True)
        cells = pl.concat(_batches(read, about))
        labels = about.variable_value_labels
        if suffix == ".sas7bdat" and (catalog := _catalog(path)):
            _, formats = pyreadstat.read_sas7bcat(catalog, encoding=read.keywords["encoding"], output_format="dict")
            sets = {_bare(name): codes for name, codes in formats.value_labels.items()}
            labels = {name: sets.get(_bare(shown)) for name, shown in about.variable_to_label.items()}
    columns, asked = [], {name.lower() for name in wanted} - {name.lower() for name in cells.columns}
    for column in cells:
        shown = _bare(about.original_variable_types[column.name] or "")
        time = next((time for time in time_formats if re.fullmatch(time.pattern, shown)), None)
        if column.dtype.is_numeric():
            width = about.variable_storage_width[column.name] if time_formats is _SAS_TIMES else 8
            column = _as_times(column, time) if time else _as_typed(column, width)
        if labels.get(column.name) and not time:
            if f"{column.name.lower()}_code" in asked:
                columns.append(column.alias(f"{column.name}_code"))
            column = _labelled(column, labels[column.name])
        columns.append(column)
    return pl.DataFrame(columns)


def _bare(shown: str) -> str:
    """A display format without its width."""
    return shown.upper().rstrip(".0123456789")


@contextmanager
def _faults(*kinds: type[Exception]) -> Iterator[None]:
    """The reader's errors, as those that any file can give."""
    try:
        yield
    except kinds as error:
        if "encoding" in str(error) or "character set" in str(error):
            raise UnicodeError from None
        raise OSError from None


def _require_one_whole_member(path: Path) -> None:
    """A transport file counts neither its rows nor its data sets, and the reader would go on into the next."""
    size = path.stat().st_size
    if not size or size % _XPORT_RECORD:
        raise EOFError
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        start = b"HEADER RECORD*******MEMB"
        if content.find(start) != content.rfind(start):
            raise EdriskError(f"{path.name} holds several data sets. Export each to a file of its own.")


def _encoding(path: Path, read: partial[Any], given: str) -> str | None:
    """None leaves it to the file. A transport file and an old Stata file name none, and are not to be guessed at."""
    name = codecs.lookup(given).name.removesuffix("-sig").replace("_", "-")
    if path.suffix.lower() == ".dta":
        with path.open("rb") as file:
            return None if re.match(rb"<stata_dta><header><release>1(?:1[89]|2)", file.read(40)) else name
    if path.suffix.lower() == ".xpt":
        return name
    if name == "utf-8":
        return None
    # SAS sessions often hold Chinese under the name of Latin-1, but a claim of UTF-8 is true.
    return None if read(metadataonly=True, encoding=None)[1].file_encoding == "UTF-8" else name


def _catalog(path: Path) -> Path | None:
    names = (f"{path.stem.lower()}.sas7bcat", "formats.sas7bcat")
    files = {file.name.lower(): file for file in path.parent.iterdir()}
    return next((files[name] for name in names if name in files), None)


def _batches(read: partial[Any], about: Any) -> Iterator[pl.DataFrame]:
    """The reader makes an object of each cell, so it is given only so many at a time."""
    types = {"string": pl.String(), "float": pl.Float32()}
    schema = {name: types.get(kind, pl.Float64()) for name, kind in about.readstat_variable_types.items()}
    if not schema:
        raise EOFError
    step = max(_BATCH_CELLS // len(schema), 1)
    for start in count(0, step):
        cells, _ = read(row_offset=start, row_limit=step)
        yield (batch := pl.DataFrame(cells, schema))
        if batch.height < step or start + step == about.number_rows:
            return


def _as_typed(numbers: pl.Series, width: int) -> pl.Series:
    """Numbers as they were typed. SAS cuts the digits of one that it keeps in fewer than 8 bytes: 4.1 is 4.099998."""
    is_whole = numbers == numbers.floor()
    exact_below = 2 ** (24 if numbers.dtype == pl.Float32 else 53)
    if (is_whole & (numbers.abs() < exact_below)).all():
        return numbers.cast(pl.Int64)
    if 2 < width < 8:
        return numbers.zip_with(is_whole, numbers.round_sig_figs(int((8 * width - 13) * math.log10(2))))
    return numbers


def _as_times(numbers: pl.Series, time: _TimeFormat) -> pl.Series:
    """A number that is no time in the years 1000 to 9999 stays a number, which is then listed as unreadable."""
    seconds = pl.first().cast(pl.Float64) * time.seconds
    first, last = ((datetime(*day) - time.epoch).total_seconds() for day in ((1000, 1, 1), (9999, 12, 31, 23, 59, 59)))
    millis = pl.when(seconds.is_between(first, last)).then((seconds * 1000).round()).cast(pl.Int64)
    moment = (millis + int((time.epoch - datetime(1970, 1, 1)).total_seconds()) * 1000).cast(pl.Datetime("ms"))
    spelling = time.spelling
    # A format only hides what the number holds.
    if spelling == _DATE and time.seconds == 1 and (numbers % _DAY != 0).any():
        spelling = _TIME
    text = moment.dt.to_string(spelling)
    if spelling == _CLOCK:
        text = pl.when(seconds.is_between(0, _DAY, closed="left")).then(text)
        text = text.when(seconds > 3650 * _DAY).then(moment.dt.to_string(_TIME))
    return numbers.to_frame().select(text.alias(numbers.name)).to_series().fill_null(as_text(numbers, numbers.name))


def _labelled(codes: pl.Series, labels: Mapping[Any, str]) -> pl.Series:
    """A code's label takes its place, unless the labels only mark points of a scale, as "No pain" and "Worst" do."""
    if codes.dtype == pl.String:
        return codes.replace({code: label for code, label in labels.items() if isinstance(code, str) and label.strip()})
    # Letters label the special missing values.
    labels = {code: label for code, label in labels.items() if not isinstance(code, str) and label.strip()}
    numbers = codes.cast(pl.Float64)
    points = [code for code in labels if 0 <= code <= 100 and code not in _NO_NUMBER_CODES]
    bare = numbers.filter(~numbers.is_in([float(code) for code in labels]))
    if points and 2 * bare.is_between(min(points), max(points)).sum() > len(bare):
        labels = {code: label for code, label in labels.items() if code not in points}
    if not labels:
        return codes
    named = numbers.replace_strict([float(code) for code in labels], list(labels.values()), default=None)
    return named.cast(pl.String).fill_null(as_text(codes, codes.name))
