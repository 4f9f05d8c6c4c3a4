"""Things that go wrong in hospitals' warehouses. Each fault changes a dictionary of the source tables in place."""

from datetime import timedelta

import polars as pl
from polars import col

from tests.demo_site import LAST_NIGHT

NOW = LAST_NIGHT.replace(tzinfo=None)
STAMPS = {
    "emg_visit": "arrived_at",
    "lab_master": "collected_at",
    "lab_result": "resulted_at",
    "emg_order": "ordered_at",
    "emg_observation": "observed_at",
}


RURAL = col("visit_id").str.tail(4).cast(pl.Int64) * 7 % 12 < 5


def recent(table, hours=24):
    return col(STAMPS[table]) > NOW - timedelta(hours=hours)


def drop(table, where=True, hours=24):
    def fault(tables):
        tables[table] = tables[table].remove(recent(table, hours) & where)

    return fault


def change(table, where=True, hours=24, **values):
    def fault(tables):
        applies = recent(table, hours) & where
        tables[table] = tables[table].with_columns(
            pl.when(applies).then(value if isinstance(value, pl.Expr) else pl.lit(value)).otherwise(name).alias(name)
            for name, value in values.items()
        )

    return fault


def add(table, where=True, **values):
    """Copies of the last day's rows, with these changes."""

    def fault(tables):
        copies = tables[table].filter(recent(table), where).with_columns(**values)
        tables[table] = pl.concat([tables[table], copies])

    return fault


def shift(hours, *names):
    def fault(tables):
        for name in names or tables:
            tables[name] = tables[name].with_columns(col(pl.Datetime) + timedelta(hours=hours))

    return fault


def together(*faults):
    def fault(tables):
        for each in faults:
            each(tables)

    return fault


def item(name):
    return col("item") == name


def times(factor):
    return (col("value").cast(pl.Float64, strict=False) * factor).round(3).cast(pl.String)


def one_in(n, key):
    return col(key).str.tail(4).cast(pl.Int64) % n == 0


def loaded_until(hours_ago):
    def fault(tables):
        for name in tables:
            drop(name, hours=hours_ago)(tables)
        tables["emg_visit"] = tables["emg_visit"].with_columns(
            pl.when(col(name) <= NOW - timedelta(hours=hours_ago)).then(name)
            for name in ("departed_at", "diagnosed_at")
        )

    return fault


def only_visits(keep):
    def fault(tables):
        tables["emg_visit"] = tables["emg_visit"].filter(keep)
        for name in ("lab_master", "emg_order", "emg_observation"):
            tables[name] = tables[name].join(tables["emg_visit"], on="visit_id", how="semi")
        tables["lab_result"] = tables["lab_result"].join(tables["lab_master"], on="test_id", how="semi")

    return fault


def labs_of_one_visit_in_four(tables):
    tests = tables["lab_master"].filter(one_in(4, "visit_id"))["test_id"].implode()
    drop("lab_result", ~col("test_id").is_in(tests))(tables)


def walking_wounded(tables):
    """Three times the usual patients come on top, and none of them gets a test or a drug."""
    arrivals = tables["emg_visit"].filter(recent("emg_visit"))
    crowd = [arrivals.with_columns(col("visit_id", "patient_id") + suffix) for suffix in "abc"]
    tables["emg_visit"] = pl.concat([tables["emg_visit"], *crowd])


def never_closed(tables):
    """Some of each earlier day's visits, whatever the site's longest stay."""
    is_old = ~recent("emg_visit", 24 * 4) & one_in(3, "visit_id")
    tables["emg_visit"] = tables["emg_visit"].with_columns(pl.when(~is_old).then("departed_at"))


def sicker_patients(tables):
    """The last day's patients are the history's sickest, with all their rows."""
    rescued = tables["emg_order"].filter(col("clinical_record").str.contains("(?i)^(cpr|defib|patient died)|心肺复苏"))
    events = rescued.group_by("visit_id").agg(event_at=pl.min("ordered_at"))
    cases = tables["emg_visit"].join(events, on="visit_id").filter(~recent("emg_visit", 24 * 5))
    cases = cases.filter((col("event_at") - col("arrived_at")).is_between(timedelta(hours=2), timedelta(hours=20)))
    moves = cases.head(25).select("visit_id", move=NOW + timedelta(minutes=1) - col("event_at"))
    keys = {"visit_id": moves, "test_id": tables["lab_master"].join(moves, on="visit_id").select("test_id", "move")}
    for name, table in tables.items():
        key = "test_id" if name == "lab_result" else "visit_id"
        moved = table.join(keys[key], on=key).with_columns(col(pl.Datetime) + col("move"), col("^.*_id$") + "s")
        tables[name] = pl.concat([table, moved.drop("move")])


def only_ended(until=NOW):
    return only_visits(col("departed_at") <= until)


def first_vitals_only(tables):
    tables[VITALS] = tables[VITALS].filter(col("observed_at") == col("observed_at").min().over("visit_id", "item"))


def twelve_hour_clock(*names, hours=10_000, zone="UTC"):
    """The site's times, on the clock of its zone, lose their AM and PM."""

    def fault(tables):
        for name in tables:
            for column in tables[name].select(col(pl.Datetime)).columns:
                local = col(column).dt.replace_time_zone("UTC").dt.convert_time_zone(zone).dt.replace_time_zone(None)
                hour = local.dt.hour().cast(pl.Int64)
                is_hit = col(column).is_between(NOW - timedelta(hours=hours), NOW) & (name in (names or tables))
                lost = pl.duration(hours=pl.when(is_hit).then(hour - (hour - 1) % 12 - 1).otherwise(0))
                tables[name] = tables[name].with_columns(local - lost)

    return fault


def casualties(number, hours_ago, over_hours=0, *, values=True, rescued=0, **fields):
    """Unidentified patients who are all still present. `rescued` is the share of them that had CPR."""

    def fault(tables):
        each = pl.int_range(number)
        usual = {"patient_id": None, "age": None, "sex": None, "complaint": "Blast injury", "triage_level": 1}
        visits = pl.select(
            visit_id=pl.format("MI-{}", each),
            arrived_at=NOW - pl.duration(minutes=int(hours_ago * 60) - each * over_hours * 60 // number),
        ).with_columns(**{name: v if isinstance(v, pl.Expr) else pl.lit(v) for name, v in (usual | fields).items()})
        soon = col("arrived_at") + timedelta(minutes=5)
        tests = visits.select("visit_id", test_id="visit_id", collected_at=soon)
        vitals = {"item": ["Heart rate", "GCS", "Systolic BP", "SpO2"], "value": ["160", "3", "60", "999"]}
        labs = {"item": ["Lactate", "Haemoglobin"], "value": ["14", "50"], "unit": ["mmol/L", "g/L"]}
        rows = {
            "emg_visit": visits,
            "emg_order": visits.head(int(number * rescued)).select(
                "visit_id", order_id="visit_id", ordered_at=soon, clinical_record=pl.lit("CPR started")
            ),
        }
        if values:
            rows["lab_master"] = tests
            rows[LABS] = tests.select("test_id", resulted_at="collected_at").join(pl.DataFrame(labs), how="cross")
            rows[VITALS] = visits.select("visit_id", observed_at=soon).join(pl.DataFrame(vitals), how="cross")
        for name, added in rows.items():
            tables[name] = pl.concat([tables[name], added], how="diagonal_relaxed")

    return fault


LABS, VITALS = "lab_result", "emg_observation"

# By fault: how it is made, the check that must stop the night, and words that the check's message must hold.
STOPS = {
    "the lab interface is down for a day": (drop(LABS), "labs_feed", "labs in the last 24 hours"),
    "the lab interface stops in the evening": (drop(LABS, hours=12), "labs_feed", "labs in the last"),
    "three visits in four lose their labs": (labs_of_one_visit_in_four, "labs_feed", "are usual"),
    "lab values arrive blank": (change(LABS, value=""), "labs_feed", "labs"),
    "the vital signs' table is empty": (drop(VITALS, hours=10_000), "observations_feed", "24 hours: 0,"),
    "orders stop": (drop("emg_order"), "orders_feed", "orders"),
    "drugs get another order type": (change("emg_order", order_type="rx"), "medications_feed", "medications"),
    "complaints are blank": (change("emg_visit", complaint=None), "complaints_feed", "complaints"),
    "diagnoses lose their times": (change("emg_visit", diagnosed_at=None), "diagnoses_feed", "diagnoses"),
    "triage gets a new scale": (change("emg_visit", triage_level=col("triage_level") + 10), "triage_feed", "triage"),
    "departures stop": (change("emg_visit", hours=96, departed_at=None), "departures_feed", "departure"),
    "departures default to the arrival": (
        change("emg_visit", departed_at=col("arrived_at")),
        "false_departures",
        "departure on arrival",
    ),
    "open visits are closed by the load": (
        change("emg_visit", col("departed_at").fill_null(NOW) >= NOW, 10_000, departed_at=NOW - timedelta(seconds=1)),
        "false_departures",
        "everyone at once",
    ),
    "vital signs are filled with defaults": (
        change(VITALS, item("Heart rate"), value="80"),
        "stuck_values",
        "heart rate: one and the same value",
    ),
    "no new visits are loaded": (only_visits(~recent("emg_visit")), "no_visits", "Arrivals in the last 26 hours: 0"),
    "only visits that have ended are loaded": (only_ended(), "nobody_present", "present at the as-of: 0,"),
    "every time loses its AM or PM": (twelve_hour_clock(), "twelve_hour_clock", "12-hour clock without AM or PM"),
    "the warehouse load died at noon": (loaded_until(14), "source_stale", "any new row"),
    "creatinine comes in mg/dL under the old unit": (
        change(LABS, item("Creatinine"), value=times(1 / 88.4)),
        "impossible_values",
        "creatinine",
    ),
    "troponin comes in ng/L under the old unit": (
        change(LABS, item("Troponin T"), value=times(1000)),
        "changed_scale",
        "troponin t: higher",
    ),
    "haemoglobin comes in g/dL under the old unit": (
        change(LABS, item("Haemoglobin"), value=times(0.1)),
        "changed_scale",
        "haemoglobin: lower",
    ),
    "creatinine loses its unit": (change(LABS, item("Creatinine"), unit=None), "changed_unit", "creatinine"),
    "temperature comes in Fahrenheit as °C": (
        change(VITALS, item("Temperature"), value=(col("value").cast(pl.Float64, strict=False) * 1.8 + 32).cast(str)),
        "impossible_values",
        "temperature",
    ),
    "a new lab system renames every test": (change(LABS, item="LIS2 " + col("item")), "many_items_gone", "lab_result"),
    "results are backdated by five hours": (shift(-5, LABS), "clock_behind", "lab_result against lab_master"),
    "the monitors' clock is three hours behind": (shift(-3, VITALS), "clock_behind", VITALS),
    "the lab's clock is four hours ahead": (shift(4, "lab_master", LABS), "clock_ahead", "lab_master"),
    "every table changes its time zone": (shift(2), "clock_moved", "arrived_at has moved"),
    "a second load disagrees with the first": (add(LABS, value=times(1.05)), "conflicting_duplicates", LABS),
    "visit ids lose their prefix in lab_master": (
        change("lab_master", visit_id=col("visit_id").str.tail(6)),
        "broken_joins",
        "lab_master",
    ),
    "half the results name unknown tests": (
        change(LABS, one_in(2, "test_id"), test_id="0" + col("test_id")),
        "broken_joins",
        LABS,
    ),
    "a fifth of the results are garbled": (
        change(LABS, pl.int_range(pl.len()) % 5 == 0, value="1.2.3"),
        "too_many_rejects",
        LABS,
    ),
    "ages are blank": (change("emg_visit", age=None), "missing_demographics", "age"),
    "a form's wording reads as a rescue": (
        add("emg_order", order_id=col("order_id") + "x", order_type=pl.lit("record"), clinical_record=pl.lit("CPR")),
        "too_many_unscored",
        "events",
    ),
}

# These do not hide each other, so one night can have them all.
WARNINGS = {
    "ages default to zero": (change("emg_visit", age=0), "same_age", "age: one and the same value"),
    "one test is withdrawn": (drop(LABS, item("Sodium")), "item_gone", "sodium"),
    "a new test appears": (add(LABS, item("Chloride"), item=pl.lit("Presepsin")), "new_item", "presepsin"),
    "a test is reported in new words": (
        change(LABS, item("Nitrite"), value="class three"),
        "new_category",
        "nitrite",
    ),
    "an assay is recalibrated": (change(LABS, item("Calcium"), value=times(1.1)), "item_drift", "calcium: higher"),
    "complaints become local codes": (change("emg_visit", hours=96, complaint="70413"), "new_wording", "complaint"),
    "old visits are never closed": (never_closed, "unclosed_visits", "longest stay"),
}
