"""The frames that each gate hands to its suites, and their columns.

A frame of facts holds no id and no patient's text, and `seen` says each of its rows in a sentence. A gate's suite
judges all its facts as one table, in which the column `frame` tells them apart. A frame in `TABLES` has patients' rows
and a suite of its own, and its values are never quoted.
"""

import polars as pl

from edrisk.schemas import source
from edrisk.schemas.frames import RiskScores, polars_schema

Frames = dict[str, tuple[str, ...]]

GATES = ("extraction", "snapshots", "imputation", "diagnoses", "undersampling", "scoring")
FEEDS = ("labs", "observations", "orders", "medications", "complaints", "diagnoses", "triage", "departures")
FRAME = "frame"
TEXT_COLUMNS = frozenset({"subject", "seen"})

_TEXT, _NUMBER, _TIME = pl.String(), pl.Float64(), pl.Datetime("us")
# The tables of a site's database: the source's as they were read, and then the cleaned ones.
STAGED: dict[str, dict[str, pl.DataType]] = {
    **{
        name: {column: _TIME if column in table.times else _TEXT for column in table.columns}
        for name, table in source.TABLES.items()
    },
    "visits": {
        **dict.fromkeys(("visit_id", "patient_id", "sex"), _TEXT),
        **dict.fromkeys(("age", "triage_level"), _NUMBER),
        **dict.fromkeys(("arrived_at", "triaged_at", "departed_at", "event_at"), _TIME),
    },
    "measurements": {
        **dict.fromkeys(("visit_id", "source_table", "item", "bound", "category"), _TEXT),
        "number": _NUMBER,
        **dict.fromkeys(("taken_at", "known_at"), _TIME),
    },
}
TABLES: dict[str, dict[str, pl.DataType]] = STAGED | {
    "snapshots": {
        "landmark": _TEXT,
        "hours_since_arrival": _NUMBER,
        "age": _NUMBER,
        "sex": _TEXT,
        "triage_level": _NUMBER,
    },
    "scores": {"status": _TEXT, "risk": _NUMBER, "risk_band": _TEXT, "n_measured": _NUMBER, "n_imputed": _NUMBER},
    "risk_scores": dict(polars_schema(RiskScores)),
}


def _tables(*names: str) -> Frames:
    return {name: tuple(TABLES[name]) for name in names}


_AMOUNT = ("subject", "amount", "seen")
_SHARE = ("subject", "visits", "share", "seen")
_RATE = (*_SHARE, "usual", "excess", "chance")
_VOLUME = ("subject", "hours", "observed", "expected", "share_of_usual", "chance", "seen")

NIGHT: dict[str, Frames] = {
    "extraction": {
        **dict.fromkeys((*FEEDS, "source", "arrivals", "present", "repeats", "outlying_values"), _VOLUME),
        "key_inputs": (*_VOLUME, "is_routine"),
        **dict.fromkeys(("rejects", "duplicates", "orphans", "unfilled", "false_departures"), _RATE),
        **dict.fromkeys(("constant_items", "constant_age", "half_days", "silences"), (*_AMOUNT, "chance")),
        **dict.fromkeys(("unclosed", "casualties"), _SHARE),
        **dict.fromkeys(("early_rows", "late_rows", "future_rows", "moved_arrivals"), _RATE),
        **dict.fromkeys(("other_units", "lost_values", "new_items", "new_categories"), _RATE),
        "daily_rhythm": ("subject", "shift_hours", "fit", "chance", "seen"),
        "item_levels": ("subject", "hours", "visits", "factor", "separation", "chance", "seen"),
        "item_volumes": _VOLUME,
        "items_gone": (*_AMOUNT, "items"),
        "model": _AMOUNT,
        **_tables(*STAGED),
    },
    "snapshots": {"roster": _AMOUNT, "hindsight": _AMOUNT, "unscored": _RATE, **_tables("snapshots")},
    "imputation": {"imputation": _AMOUNT, "unmeasured": _RATE},
    "diagnoses": {"components": _AMOUNT, "new_wording": _RATE},
    "scoring": {
        "score_counts": _AMOUNT,
        "risks": _AMOUNT,
        "spread": _SHARE,
        "high_risks": _RATE,
        "low_risks": ("subject", "visits", "factor", "chance", "seen"),
        **_tables("risk_scores", "scores"),
    },
}

TRAINING: dict[str, Frames] = {
    "extraction": {
        **dict.fromkeys(("past_rejects", "past_duplicates", "past_orphans", "past_unclosed", "past_clocks"), _SHARE),
        "half_days": (*_AMOUNT, "chance"),
        "past_feeds": _AMOUNT,
        "history": _AMOUNT,
        **_tables(*STAGED),
    },
    "snapshots": {
        **dict.fromkeys(("hindsight", "labels", "split"), _AMOUNT),
        "periods": (*_AMOUNT, "chance"),
        **_tables("snapshots"),
    },
    "imputation": {"imputation": _AMOUNT, "variables": _AMOUNT},
    "diagnoses": {"components": _AMOUNT, "reduction": _AMOUNT},
    "undersampling": {"samples": (*_AMOUNT, "is_of_cases")},
    "scoring": {
        "risks": _AMOUNT,
        "refit": ("subject", "is_champion", "skill", "alike_share", "rank_correlation", "level_shift", "seen"),
    },
}


def of_gate(gate: str) -> Frames:
    """The gate's frames, at night or in a training."""
    return NIGHT.get(gate, {}) | TRAINING[gate]


def schema(gate: str, frame: str) -> dict[str, pl.DataType]:
    """The types of a frame's columns. A fact is text or a float."""
    return TABLES.get(frame) or {name: _TEXT if name in TEXT_COLUMNS else _NUMBER for name in of_gate(gate)[frame]}


def suite_name(gate: str, frame: str) -> str:
    """The suite that judges the frame. Great Expectations stores a name's dots as folders, as expectations/ does."""
    return f"{gate}.{frame}" if frame in TABLES else gate
