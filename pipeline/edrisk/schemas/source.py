"""The source tables, declared once."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    """A source table's name and columns. A site may lack an `optional` column, and any table but emg_visit."""

    name: str
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        """The required columns, and then the optional ones."""
        return self.required + self.optional

    @property
    def times(self) -> tuple[str, ...]:
        """The columns that hold a time or a date."""
        return tuple(name for name in self.columns if sql_type(name) != "VARCHAR")


# emg_visit also needs one of age and birth_date, and diagnosed_at wherever it has diagnosis.
TABLES = {
    table.name: table
    for table in (
        Table(
            "emg_visit",
            ("visit_id", "patient_id", "arrived_at", "departed_at", "sex"),
            ("age", "birth_date", "triage_level", "triaged_at", "complaint", "diagnosis", "diagnosed_at"),
        ),
        Table("lab_master", ("test_id", "visit_id", "collected_at"), ("specimen",)),
        Table("lab_result", ("test_id", "item", "value", "resulted_at"), ("unit",)),
        Table(
            "emg_order",
            ("order_id", "visit_id", "ordered_at", "clinical_record"),
            ("order_type", "is_event", "recorded_at"),
        ),
        Table("emg_observation", ("visit_id", "observed_at", "item", "value"), ("unit", "recorded_at")),
    )
}
# What each column holds, for docs/reference/source-tables.md.
MEANINGS = {
    "visit_id": "The visit's id.",
    "patient_id": "The patient's id, which links their visits. A stand-in such as `UNKNOWN` links nobody.",
    "arrived_at": "The arrival, with its time of day.",
    "departed_at": "The departure. It must be empty while the patient is present.",
    "sex": "A word, or one of the source's `sex_codes`.",
    "age": "The age at arrival. Either this or `birth_date` is required.",
    "birth_date": "The date of birth, with a year of four digits.",
    "triage_level": "From 1, the most urgent, to 5, or a Manchester colour. Map any other scale in a `select`.",
    "triaged_at": "When the level was given. Without this column, it is known from arrival.",
    "complaint": "A list of complaints, as text or codes. It is known from arrival.",
    "diagnosis": "A list of diagnoses, as text or ICD codes. It needs `diagnosed_at`.",
    "diagnosed_at": "When the diagnosis was entered.",
    "test_id": "The id of a specimen or test.",
    "collected_at": "When the sample was taken. Of the results that are known, the latest collected counts.",
    "specimen": "The material, such as urine or venous blood. Without it, most items are taken for blood.",
    "item": "The name or LOINC code of what was measured.",
    "value": "The result, as it was written.",
    "resulted_at": "When the result was reported. It is known from then, and never from its collection.",
    "unit": "The unit, as it was written.",
    "order_id": "The id of an order or record.",
    "ordered_at": "When the order or record was made.",
    "clinical_record": "Its text, in which rescues and deaths are found.",
    "order_type": "`medication` or `diagnosis` where it names one. An order of any other type is read only for events.",
    "is_event": "Whether it is a rescue or death. True or false overrides the text rules.",
    "recorded_at": "When the row was entered. A row with two times is known from the later.",
    "observed_at": "When the value was charted.",
    "hours_after": "Hours to add to the section's `known_at`.",
    "event_at": "The time of the event. It is filled only when one happened.",
    "outcome": "The visit's outcome, which is among `event_values` or `other_values`.",
    "outcome_at": "When the outcome happened.",
}
# lab_result at a site that has no lab_master.
RESULTS_WITH_VISITS = Table(
    "lab_result", ("visit_id", "item", "value", "resulted_at"), ("unit", "test_id", "collected_at", "specimen")
)
# The other ways to lay out rows, each named for the setting that declares it, with its columns besides the items.
LAYOUTS = {
    table.name: table
    for table in (
        Table("labs", ("visit_id", "resulted_at"), ("test_id", "collected_at", "specimen", "hours_after")),
        Table("observations", ("visit_id", "observed_at"), ("recorded_at", "hours_after")),
        Table("event", ("visit_id",), ("event_at", "outcome", "outcome_at", "recorded_at", "hours_after")),
    )
}
# The column of each layout that `known_at` fills, from the visit's own times.
TIMED_BY = {"labs": "resulted_at", "observations": "observed_at", "event": "outcome_at"}
# The layout that can take each table's place.
REPLACED_BY = {"lab_master": "labs", "lab_result": "labs", "emg_observation": "observations", "emg_order": "event"}
# The times from which rows count as known. Only a site can say which of its columns they are.
KNOWN_FROM = {
    "resulted_at": "when the results were reported",
    "observed_at": "when the values were charted",
    "ordered_at": "when the order or record was made",
    "diagnosed_at": "when the diagnosis was entered",
    "triaged_at": "when the triage level was given",
    "outcome_at": "when the outcome happened",
}
# The `order_type` of a staged outcome that is neither among `event_values` nor among `other_values`.
UNLISTED_OUTCOME = "unlisted outcome"

# No column that a site shows may have a name of the views or notices that show it. Listed here, because Airflow's own
# interpreter reads the settings and has no pandera.
TAKEN_NAMES = frozenset(
    """site as_of status scored_at risk model risk_band red_flag data_warning reason_1 reason_2 reason_3 risk_lr
    risk_gbm risk_fuzzy_xgb_rf fuzzy_level n_measured n_imputed is_extrapolated model_version run_id run_kind
    data_through score_date age_hours last_run_status last_run_id n_waived alert_id opened_at notified_at n_notices
    peak_risk peak_band peak_at flags last_seen_at last_band ended_at ended_by is_open is_after_event revision sequence
    opened_on last_high_at notice_id kind new_flags search_date""".split()  # noqa: SIM905
)


def is_feed_fault(count: int, share: float) -> bool:
    """Whether so many faulty rows, which are this share of all, are more than slips."""
    return count >= 10 and share >= 0.1


def sql_type(column: str) -> str:
    """A staged column's type. Times are in UTC; everything else is text as the source wrote it."""
    return "TIMESTAMP" if column.endswith("_at") else "DATE" if column == "birth_date" else "VARCHAR"


# What registration desks write for a patient whom they cannot identify. DuckDB and Polars both read the pattern.
_MARKS = r"[^\pL\pN]*"
STAND_IN_ID = (
    rf"(?i)^(?:{_MARKS}(?:unk(?:nown)?|unidentified|unregistered|not.?known|anon(?:ymous)?|none|null|nil|missing|pending"
    rf"|tbd|temp|dummy|default|trauma|no.?(?:id|mrn)|(?:john|jane)?.?doe|无名氏?|未知|不详|无|三无(?:人员)?)"
    rf"{_MARKS}(?:patient|pt|person|male|female|man|woman|id|mrn|男|女)?{_MARKS}[0-9]{{0,3}}{_MARKS}"
    rf"|n/?a|x+|[0 -]+|9{{6,}}|-[19]9*|{_MARKS})$"
)
