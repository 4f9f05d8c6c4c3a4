"""The frames that stages hand on and that analysts read, each declared once."""

from functools import cache
from typing import Annotated, Any

import pandera.polars as pa
import polars as pl
from pandera.errors import SchemaError, SchemaErrors

STATUSES = ("in_department", "departed", "event_recorded", "unscored")
BANDS = ("low", "moderate", "high", "very_high")
TERM_KINDS = ("complaint", "diagnosis", "denied", "history", "medication")

Time = Annotated[pl.Datetime, "us", "UTC"]
# The outlines of frames that have met their schemas.
_sound_outlines: set[object] = set()
_MOST_OUTLINES = 256


def always(description: str, **checks: Any) -> Any:
    """A column that is never null. `checks` are those of pandera's Field."""
    return pa.Field(description=description, **checks)


def maybe(description: str, **checks: Any) -> Any:
    """A column that may be null. `checks` are those of pandera's Field."""
    return pa.Field(description=description, nullable=True, **checks)


class Frame(pa.DataFrameModel):
    """The base of every frame's schema. A frame must have exactly the declared columns."""

    class Config:
        strict = True


def conform(frame: pl.DataFrame, schema: type[Frame]) -> pl.DataFrame:
    """The frame, in the schema's column order. Raises TypeError, quoting no row, if it breaks the schema."""
    # Of a column without checks, pandera asks only its name, its type and whether it has a null or NaN.
    gaps = [column.has_nulls() or (column.dtype.is_float() and column.is_nan().any()) for column in frame]
    outline = (schema, tuple(frame.schema.items()), tuple(gaps))
    try:
        if outline not in _sound_outlines:
            schema.validate(frame)
            if len(_sound_outlines) >= _MOST_OUTLINES:
                _sound_outlines.clear()
            _sound_outlines.add(outline)
        elif (checked := _checked_part(schema)).columns:
            checked.validate(frame.select(list(checked.columns)))
    except (SchemaError, SchemaErrors) as error:
        name, check = getattr(error.schema, "name", None), getattr(error, "check", None)
        raise TypeError(f"A stage broke the schema {schema.__name__}: {name} fails {check}") from None
    declared = list(schema.to_schema().columns)
    return frame.select(*declared, pl.exclude(declared))


@cache
def _checked_part(schema: type[Frame]) -> pa.DataFrameSchema:
    whole = schema.to_schema()
    if whole.checks or whole.unique:
        return whole
    return whole.select_columns([name for name, column in whole.columns.items() if column.checks or column.unique])


def polars_schema(schema: type[Frame]) -> pl.Schema:
    """The schema's column names and types, in order, without its checks."""
    return pl.Schema({name: dtype.type for name, dtype in schema.to_schema().dtypes.items()})


class SnapshotRows(Frame):
    """A visit at a moment. `has_event`, `event_at` and `departed_at` look ahead, and are never features."""

    snapshot: pl.Int64 = always("The snapshot's number within its run.", unique=True)
    site: str = always("The source's name in edrisk.toml.")
    visit_id: str = always("The source's visit id.")
    patient_id: str = maybe("The source's patient id.")
    arrived_at: Time = always("Arrival.")
    landmark: str = always("The landmark; at night, `as_of` or `departure`.")
    moment: Time = always("Nothing known after this time is used.")
    has_event: bool = maybe("Whether an event followed within the horizon. Null at night.")
    event_at: Time = maybe("The patient's next event, as far as known at the as-of.")
    departed_at: Time = maybe("Departure, as far as known at the as-of.")
    hours_since_arrival: pl.Float32 = always("From arrival to the moment.", ge=0)
    has_departed: bool = always("Whether the moment is the departure.")
    age: pl.Float32 = maybe("Years at arrival.")
    sex: str = maybe("F or M.", isin=("F", "M"))
    triage_level: pl.Float32 = maybe("1 is the most urgent.")
    visits_past_year: pl.Float32 = always("The patient's visits in the 365 days before this one.", ge=0)
    days_since_visit: pl.Float32 = maybe("Days since the previous arrival, if within a year.", gt=0)
    has_past_event: bool = always("Whether the patient survived an event before this visit.")


class PeriodRows(SnapshotRows):
    """Every landmark of a training, whether or not it was sampled."""

    part: str = maybe("Its period. Null where the patient is in a later one.", isin=("train", "validation", "test"))


class CandidateFigures(Frame):
    """A row per model and ratio that a training tried, with its figures on the validation period."""

    model: str = always("The model's name.")
    ratio: pl.Int64 = maybe("Controls per case. Null for the natural ratio.")
    log_loss: float = always("After calibration on other patients.")
    auroc: float = always("AUROC.")
    auprc: float = always("Average precision.")
    is_chosen: bool = always("Whether this is the ratio at which the model is kept.")


class VisitIds(Frame):
    """A set of visits."""

    visit_id: str = always("The source's visit id.")


class DueVisits(VisitIds):
    """The visits that a night must publish, found apart from its roster."""

    needs_risk: bool = always("Whether the row must have a risk.")


class SnapshotValues(Frame):
    """One item's course up to the moment, in its standard unit."""

    snapshot: pl.Int64 = always("The snapshot's number within its run.")
    item: str = always("The vocabulary's key for the item.")
    number: pl.Float32 = maybe("The last numeric result.")
    bound: str = maybe("< or >, where the lab gave only a bound.", isin=("<", ">"))
    category: str = maybe("The last result in words.")
    first: pl.Float32 = maybe("The first numeric result.")
    lowest: pl.Float32 = maybe("The lowest.")
    highest: pl.Float32 = maybe("The highest.")
    mean: pl.Float32 = maybe("The mean.")
    spread: pl.Float32 = maybe("The standard deviation.")
    slope: pl.Float32 = maybe("The least-squares change per hour.")
    mean_6h: pl.Float32 = maybe("The mean of the last 6 hours.")
    mean_24h: pl.Float32 = maybe("The mean of the last 24 hours.")
    count: pl.Float32 = always("How many results.", ge=1)
    hours_since: pl.Float32 = always("Hours since the last was collected.", ge=0)


class SnapshotTerms(Frame):
    """A complaint, diagnosis or drug known at the moment."""

    snapshot: pl.Int64 = always("The snapshot's number within its run.")
    kind: str = always("What the term is to this visit.", isin=TERM_KINDS)
    term: str = always("The term after merging synonyms.")


class RiskScores(Frame):
    """A row per site, as-of and visit."""

    site: str = always("The source's name in edrisk.toml.")
    as_of: Time = always("The run's as-of. Nothing stamped after it was used.")
    visit_id: str = always("The source's visit id.")
    patient_id: str = maybe("The source's patient id; null for a patient not yet identified.")
    status: str = always("`in_department`, `departed`, `event_recorded` or `unscored`.", isin=STATUSES)
    scored_at: Time = maybe("The as-of, or departure. Null, like the risks, after the event and where unscored.")
    risk: float = maybe("The champion's calibrated probability of an event within the horizon after `scored_at`.")
    model: str = always("The champion's name.")
    risk_band: str = maybe("`low` to `very_high`; null in place of a `low` that is not earned.", isin=BANDS)
    red_flag: str = maybe("The life-threatening values, worst first. With one, `risk_band` is at least `high`.")
    data_warning: str = maybe("Why the risk may be too low, or why there is none. With one, the band is never `low`.")
    reason_1: str = maybe("The abnormal finding, diagnosis or history that raised the risk most, if any did.")
    reason_2: str = maybe("The next such finding.")
    reason_3: str = maybe("The third.")
    risk_lr: float = maybe("The logistic regression's calibrated risk; null under a provisional model.")
    risk_gbm: float = maybe("The gradient-boosted model's calibrated risk; null under a provisional model.")
    risk_fuzzy_xgb_rf: float = maybe("The fuzzy stack's calibrated risk; null under a provisional model.")
    fuzzy_level: str = maybe("The fuzzy five-year scale; null if under half its indicators are known.", isin=BANDS)
    n_measured: pl.Int32 = maybe("Lab and observation items known to the model that had a result.")
    n_imputed: pl.Int32 = maybe("Variables that were imputed for the models that need complete rows.")
    is_extrapolated: bool = maybe(
        "Whether the model is provisional, or was trained on no moment like this one, such as a departure or a stay "
        "of over twice the last landmark."
    )
    model_version: str = always("The folder under models/.")
    run_id: str = always("The folder under runs/.")
    run_kind: str = always("`live` or `backfill`.", isin=("live", "backfill"))
    data_through: Time = maybe("The time of the newest source row that the run saw.")


class TickLines(Frame):
    """A row per run of `edrisk watch`."""

    run_id: str = always("The tick.")
    kind: str = always("`live`, or `backfill` in a replay.")
    site: str = always("The source's name in edrisk.toml.")
    as_of: Time = always("The tick's as-of.")
    status: str = always("`published`, `stopped` by a gate, or `failed`.")
    message: str = maybe("Why it stopped or failed.")
    model_version: str = maybe("The model that it pinned.")
    started_at: Time = always("When it started.")
    finished_at: Time = always("When its last stage before publishing ended.")
    n_waived: pl.Int64 = always("Failed checks that were waived.")
    n_rows: pl.Int64 = maybe("The visits that it listed.")
    failed_checks: str = maybe("The checks that failed, whether they stop or warn.")


class TickDays(Frame):
    """Of a visit's ticks of one day, the last, and that of the highest risk in each band, with a flag and without."""

    site: str = always("The source's name in edrisk.toml.")
    day: pl.Date = always("The as-of's date at the site.")
    visit_id: str = always("The source's visit id.")
    as_of: Time = always("The tick's as-of.")
    status: str = always("As published.")
    risk: float = maybe("As published.")
    risk_band: str = maybe("As published.")
    red_flag: str = maybe("As published.")


class Notes(Frame):
    """A row per red flag and warning of a night. The last four columns are the entry behind it, as it was charted."""

    visit_id: str = always("The source's visit id.")
    kind: str = always("`red flag` or `warning`.", isin=("red flag", "warning"))
    note: str = always("Its words in `red_flag` or `data_warning`.")
    severity: float = always("A visit's notes are listed from the highest.")
    label: str = maybe("The item's label.")
    text: str = maybe("The value.")
    written_unit: str = maybe("The unit.")
    taken_at: Time = maybe("When it was collected or observed.")


class ModelScores(Frame):
    """A row per published score and model."""

    site: str = always("The source's name in edrisk.toml.")
    as_of: Time = always("The run's as-of.")
    visit_id: str = always("The source's visit id.")
    model: str = always("The model's name.")
    risk: float = always("That model's calibrated risk.")
    model_version: str = always("The folder under models/.")
    run_id: str = always("The folder under runs/.")


class _HeldOutScores(Frame):
    run_id: str = always("The training or validation, and its folder under runs/.")
    model_version: str = always("The version that gave the score. A training's is scored before its refit.")
    site: str = always("The source's name in edrisk.toml.")
    visit_id: str = always("The source's visit id.")
    patient_id: str = maybe("The source's patient id.")
    landmark: str = always("The landmark; in a replayed run, `as_of` or `departure`.")
    scored_at: Time = always("The snapshot's moment.")
    risk: float = always("The champion's calibrated risk.")
    risk_band: str = always("The band of that risk, before red flags and warnings.", isin=BANDS)
    has_event: bool = maybe("Whether an event followed within the horizon. Null where that is unknown.")
    event_at: Time = maybe("The patient's next event, however much later.")


class TestScores(_HeldOutScores):
    """A row per held-out landmark of a training or validation: what its report's accuracy is measured on.

    A validation has rows of the version that it stored, and of the version that it judged, as that came.
    """


class ReplayedScores(_HeldOutScores):
    """A row per score of the schedule that a training or validation replayed: what its report's alerts come from."""

    as_of: Time = always("The replayed run's as-of.")
    has_red_flag: bool = always("Whether a red flag would have lifted the band to `high`.")


class Contributions(Frame):
    """What one input added to the champion's log-odds. With `baseline`, a snapshot's rows sum to its log-odds."""

    snapshot: pl.Int64 = always("The snapshot's number within its run.")
    subject: str = always("The input: `item:…`, `checks:…`, `term:…`, a snapshot's column, or `baseline`.")
    description: str = always("The input in words, with its value.")
    contribution: float = always("Log-odds.")
