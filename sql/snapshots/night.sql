-- A night's visits: all that were in the department between the window's start and the as-of.
CREATE OR REPLACE TABLE roster AS
SELECT
    visit,
    visit_id,
    patient_id,
    CASE
        WHEN unscored_because IS NOT NULL THEN 'unscored'
        WHEN event_at IS NOT NULL THEN 'event_recorded'
        WHEN departed_at IS NULL THEN 'in_department'
        ELSE 'departed'
    END AS status,
    CASE WHEN status IN ('in_department', 'departed') THEN coalesce(departed_at, getvariable('as_of')) END AS scored_at,
    unscored_because
FROM visits
WHERE coalesce(departed_at > getvariable('window_start'), abandoned_at IS NULL) AND left_out_at IS NULL
UNION ALL BY NAME
SELECT * EXCLUDE (source_row), 'unscored' AS status FROM unplaced_visits;

CREATE OR REPLACE TABLE moments AS
SELECT
    row_number() OVER (ORDER BY visit) - 1 AS snapshot,
    visit,
    CASE WHEN status = 'departed' THEN 'departure' ELSE 'as_of' END AS landmark,
    scored_at AS moment,
    NULL::BOOLEAN AS has_event
FROM roster
WHERE scored_at IS NOT NULL;
