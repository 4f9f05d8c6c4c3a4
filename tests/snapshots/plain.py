"""A slow, obvious snapshot builder, written from the time rules and not from the SQL."""

from statistics import fmean, linear_regression, stdev

HORIZON, RECORDING_LAG = 72, 24
HOURS = {"0m": 0, "2h": 2, "6h": 6, "24h": 24}


def known_at(row, fallback):
    return row[fallback] if row["recorded_at"] is None else row["recorded_at"]


def plain_snapshots(tables, as_of):
    """(visit, landmark) to its label, fields, values and terms."""
    snapshots = {}
    for visit in tables["emg_visit"]:
        arrived, departed = visit["arrived_at"], visit["departed_at"]
        moments = {name: arrived + hours for name, hours in HOURS.items() if arrived + hours < departed}
        own = [other for other in tables["emg_visit"] if other["patient_id"] == visit["patient_id"]]
        earlier = [other for other in own if other["arrived_at"] < arrived]
        events = [
            order
            for order in tables["emg_order"]
            if order["clinical_record"] == "CPR started"
            and order["visit_id"] in [other["visit_id"] for other in own]
            and known_at(order, "ordered_at") <= as_of
        ]
        for landmark, moment in (moments | {"departure": departed}).items():
            if moment + HORIZON + RECORDING_LAG > as_of or any(arrived <= e["ordered_at"] <= moment for e in events):
                continue
            gaps = [(arrived - other["arrived_at"]) / 24 for other in earlier]
            gaps = [gap for gap in gaps if gap <= 365]
            history = {t for other in earlier for kind, t in terms(tables, other, moment) if kind == "diagnosis"}
            snapshots[visit["visit_id"], landmark] = {
                "fields": {
                    "has_event": any(moment < event["ordered_at"] <= moment + HORIZON for event in events),
                    "hours_since_arrival": moment - arrived,
                    "triage_level": int(visit["triage_level"]) if visit["triaged_at"] <= moment else None,
                    "visits_past_year": len(gaps),
                    "days_since_visit": min(gaps, default=None),
                    "has_past_event": any(
                        event["ordered_at"] < arrived and known_at(event, "ordered_at") <= moment for event in events
                    ),
                },
                "values": values(tables, visit["visit_id"], moment),
                "terms": terms(tables, visit, moment) | {("history", term) for term in history},
            }
    return snapshots


def terms(tables, visit, moment):
    found = {("complaint", visit["complaint"])}
    if visit["diagnosed_at"] <= moment:
        found |= {("diagnosis", term) for term in visit["diagnosis"].split("; ")}
    for order in tables["emg_order"]:
        is_term = order["visit_id"] == visit["visit_id"] and order["order_type"] != "record"
        if is_term and known_at(order, "ordered_at") <= moment:
            found.add((order["order_type"], order["clinical_record"]))
    return found


def values(tables, visit, moment):
    collected = {test["test_id"]: test["collected_at"] for test in tables["lab_master"] if test["visit_id"] == visit}
    results = [
        (row["item"], collected[row["test_id"]], row["resulted_at"], float(row["value"]))
        for row in tables["lab_result"]
        if row["test_id"] in collected and row["value"] != "haemolysed"
    ] + [
        (row["item"], row["observed_at"], known_at(row, "observed_at"), float(row["value"]))
        for row in tables["emg_observation"]
        if row["visit_id"] == visit
    ]
    courses = {}
    for item, taken, known, number in sorted(results):
        if known <= moment:
            courses.setdefault(item, {})[taken - moment] = number
    return {item: summary(course) for item, course in courses.items()}


def summary(course):
    hours, numbers = list(course), list(course.values())

    def recent(span):
        within = [number for hour, number in course.items() if hour >= -span]
        return fmean(within) if within else None

    return {
        "number": numbers[-1],
        "first": numbers[0],
        "lowest": min(numbers),
        "highest": max(numbers),
        "mean": fmean(numbers),
        "spread": stdev(numbers) if len(numbers) > 1 else None,
        "slope": linear_regression(hours, numbers).slope if len(numbers) > 1 else None,
        "mean_6h": recent(6),
        "mean_24h": recent(24),
        "count": len(numbers),
        "hours_since": -hours[-1],
    }
