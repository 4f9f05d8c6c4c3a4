-- The visits and rows that facts are counted over: a night's window, or the stretch of history that is its yardstick.
-- Both run the same files, so that tonight's figures and the usual ones mean the same.
CREATE OR REPLACE TEMP MACRO hours_between(earlier, later) AS (epoch(later) - epoch(earlier)) / 3600;

CREATE OR REPLACE TEMP TABLE stays AS
SELECT *, least(departed_at, abandoned_at, getvariable('until')) AS ended_at
FROM visits
WHERE coalesce(departed_at, abandoned_at, 'infinity') > getvariable('since') AND arrived_at <= getvariable('until')
    -- A visit that only its rows show is no sign that emg_visit is alive.
    AND visit_id IN (SELECT visit_id FROM emg_visit);

CREATE OR REPLACE TEMP VIEW stay_measurements AS
SELECT measurements.*, arrived_at, patient FROM measurements JOIN stays USING (visit) WHERE known_at <= ended_at;

-- Each time at which a visit got a row of a feed.
CREATE OR REPLACE TEMP VIEW stamps AS
SELECT stamped.*
FROM (
    SELECT visit, if(source_table = 'lab_result', 'labs', 'observations') AS feed, known_at FROM measurements
    UNION ALL SELECT visit, 'orders', known_at FROM orders
    UNION ALL SELECT visit, 'medications', known_at FROM orders WHERE order_type = 'medication' AND clinical_record NOTNULL
    UNION ALL SELECT visit, 'diagnoses', known_at FROM orders WHERE order_type = 'diagnosis' AND clinical_record NOTNULL
    UNION ALL SELECT visit, 'diagnoses', diagnosed_at FROM stays WHERE diagnosis NOTNULL
    UNION ALL SELECT visit, 'complaints', arrived_at FROM stays WHERE complaint NOTNULL
    UNION ALL SELECT visit, 'triage', triaged_at FROM stays WHERE triage_level NOTNULL
    UNION ALL SELECT visit, 'departures', departed_at FROM stays
) AS stamped
JOIN stays USING (visit)
WHERE known_at <= ended_at;
