"""The frames that each gate hands to its suite, and their columns. None holds an id or a patient's free text.

`seen` says a row's facts in a sentence. A frame without it has a row per visit, and its values are never quoted.
`subject` is the feed, table, item or model, and `chance` is the probability of so large a difference on an ordinary
night. `share_of_usual` is `observed` over `expected` visits in a period of `hours`. `share` is the share of `visits`
that are affected, `usual` is the profile's, and `excess` is the first less the second. `amount` is the count, ratio or
number of days that `seen` describes. `factor` is how far an item's values, or the risks, have all moved, and
`separation` is how often a value lies beyond a usual one.
"""

Frames = dict[str, tuple[str, ...]]

GATES = ("extraction", "snapshots", "imputation", "diagnoses", "undersampling", "scoring")
FEEDS = ("labs", "observations", "orders", "medications", "complaints", "diagnoses", "triage", "departures")
TEXT_COLUMNS = frozenset({"subject", "seen", "sex", "landmark", "status", "risk_band", "model"})

_AMOUNT = ("subject", "amount", "seen")
_SHARE = ("subject", "visits", "share", "seen")
_RATE = (*_SHARE, "usual", "excess", "chance")
_VOLUME = ("subject", "hours", "observed", "expected", "share_of_usual", "chance", "seen")
_SNAPSHOTS = ("landmark", "hours_since_arrival", "age", "sex", "triage_level")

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
    },
    "snapshots": {"roster": _AMOUNT, "hindsight": _AMOUNT, "unscored": _RATE, "snapshots": _SNAPSHOTS},
    "imputation": {"imputation": _AMOUNT, "unmeasured": _RATE},
    "diagnoses": {"components": _AMOUNT, "new_wording": _RATE},
    "scoring": {
        "score_counts": _AMOUNT,
        "risks": _AMOUNT,
        "spread": _SHARE,
        "high_risks": _RATE,
        "low_risks": ("subject", "visits", "factor", "chance", "seen"),
        "scores": ("status", "risk", "risk_band", "n_measured", "n_imputed"),
    },
}

TRAINING: dict[str, Frames] = {
    "extraction": {
        **dict.fromkeys(("past_rejects", "past_duplicates", "past_orphans", "past_unclosed", "past_clocks"), _SHARE),
        "half_days": (*_AMOUNT, "chance"),
        "past_feeds": _AMOUNT,
        "history": _AMOUNT,
    },
    "snapshots": {
        **dict.fromkeys(("hindsight", "labels", "split"), _AMOUNT),
        "periods": (*_AMOUNT, "chance"),
        "snapshots": _SNAPSHOTS,
    },
    "imputation": {"imputation": _AMOUNT, "variables": _AMOUNT},
    "diagnoses": {"components": _AMOUNT, "reduction": _AMOUNT},
    "undersampling": {"samples": _AMOUNT},
    "scoring": {
        "risks": _AMOUNT,
        "refit": ("subject", "is_champion", "skill", "alike_share", "rank_correlation", "level_shift", "seen"),
    },
}
