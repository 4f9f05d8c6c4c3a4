-- One row per visit id, with an arrival that can be believed. `window_start` is null outside a night, and then no
-- arrival is estimated: a model should not learn from guesses.
CREATE TEMP MACRO is_rounded(id) AS regexp_full_match(id, '\d([.,]\d+)?[Ee]\+\d+');
CREATE TEMP MACRO is_in_window(stamp) AS coalesce(stamp > getvariable('window_start') AND stamp <= getvariable('as_of'), false);

-- When the other rows show each visit's patient to have been here.
CREATE TEMP TABLE signs AS
SELECT
    visit_id,
    min(stamp) AS first_at,
    min(stamp) FILTER (is_known AND is_measured) AS first_measured_at,
    min(stamp) FILTER (is_known AND stamp > getvariable('window_start')::TIMESTAMP - getvariable('longest_stay')) AS first_recent_at,
    bool_or(is_known AND is_in_window(stamp)) AS is_fresh
FROM (
    SELECT *, greatest(stamp, recorded_at) <= getvariable('as_of') AS is_known
    FROM (
        SELECT visit_id, collected_at AS stamp, NULL::TIMESTAMP AS recorded_at, true AS is_measured FROM lab_master
        UNION ALL SELECT visit_id, observed_at, recorded_at, true FROM emg_observation
        UNION ALL SELECT visit_id, ordered_at, recorded_at, false FROM emg_order
        UNION ALL SELECT visit_id, triaged_at, NULL, false FROM emg_visit
    )
)
WHERE getvariable('window_start') IS NOT NULL AND visit_id IS NOT NULL AND stamp IS NOT NULL
GROUP BY visit_id;

-- What had been written by the as-of.
CREATE TEMP VIEW dated_rows AS
SELECT rowid AS source_row, departed_at AS stated_departure, * REPLACE (
    CASE WHEN departed_at <= getvariable('as_of') THEN departed_at END AS departed_at,
    CASE WHEN triaged_at <= getvariable('as_of') THEN triaged_at END AS triaged_at,
    CASE WHEN triaged_at > getvariable('as_of') THEN NULL ELSE triage_level END AS triage_level,
    CASE WHEN diagnosed_at <= getvariable('as_of') THEN diagnosed_at END AS diagnosed_at,
    CASE WHEN diagnosed_at > getvariable('as_of') THEN NULL ELSE diagnosis END AS diagnosis
)
FROM emg_visit;

CREATE TEMP TABLE placed_rows AS
SELECT
    * EXCLUDE (estimate, is_current) REPLACE (coalesce(estimate, arrived_at) AS arrived_at),
    estimate IS NOT NULL AS is_arrival_estimated
FROM (
    SELECT
        dated_rows.*,
        first_at,
        coalesce(is_fresh, false) AS is_fresh,
        coalesce(departed_at > getvariable('window_start'), true) AS is_current,
        CASE WHEN is_current AND first_recent_at <= coalesce(departed_at, 'infinity') AND (
            arrived_at IS NULL
            -- An ambulance's rows come a little before the arrival, and must not make a later visit exist early.
            OR arrived_at > getvariable('as_of') AND first_recent_at < arrived_at - INTERVAL 1 HOUR
            OR first_measured_at > arrived_at + getvariable('longest_stay') AND (is_fresh OR departed_at IS NOT NULL)
        ) THEN first_recent_at END AS estimate
    FROM dated_rows
    LEFT JOIN signs USING (visit_id)
);

CREATE TEMP VIEW begun_rows AS FROM placed_rows WHERE arrived_at <= getvariable('as_of') AND visit_id IS NOT NULL;

CREATE TEMP TABLE repeats AS
SELECT
    visit_id,
    count(DISTINCT patient_id) > 1 AS is_shared,
    count(DISTINCT (
        patient_id, arrived_at, departed_at, sex, age, birth_date, triage_level, triaged_at, complaint, diagnosis, diagnosed_at
    )) > 1 AS is_conflicting,
    -- The row that keeps the patient in sight longest.
    first(source_row ORDER BY
        CASE WHEN departed_at >= arrived_at THEN departed_at ELSE arrived_at + INTERVAL 3 DAY END DESC,
        is_arrival_estimated, arrived_at, patient_id, age, birth_date, sex, triage_level, triaged_at, complaint, diagnosis,
        diagnosed_at, departed_at, source_row
    ) AS kept_row
FROM begun_rows
WHERE visit_id IN (SELECT visit_id FROM begun_rows GROUP BY visit_id HAVING count(*) > 1)
GROUP BY visit_id;

CREATE TEMP TABLE known_visits AS
SELECT
    begun_rows.* REPLACE (CASE WHEN is_shared THEN NULL ELSE patient_id END AS patient_id),
    coalesce(is_conflicting, false) AS is_conflicting,
    CASE
        WHEN is_rounded(visit_id) THEN 'A spreadsheet has rounded the visit''s id, so its rows cannot be found'
        WHEN is_shared THEN 'Several patients have this visit id, so their rows cannot be told apart'
    END AS unscored_because
FROM begun_rows
LEFT JOIN repeats USING (visit_id)
WHERE coalesce(source_row = kept_row, true);

-- A few patients who are being charted but have no visit were registered late, or their visit has lost its id. Where
-- there are many, the table holds other wards' patients too.
INSERT INTO known_visits BY NAME
SELECT visit_id, first_recent_at AS arrived_at, 'Rows name this visit, but emg_visit lacks it' AS unscored_because
FROM signs ANTI JOIN emg_visit USING (visit_id)
CROSS JOIN (
    SELECT count(*) AS n_lost FROM placed_rows
    WHERE coalesce(is_rounded(visit_id), true) AND coalesce(departed_at > getvariable('window_start'), true)
)
WHERE is_fresh AND (n_lost > 0 OR visit_id IN (SELECT visit_id FROM emg_observation))
QUALIFY count(*) OVER () <= 5 * (1 + n_lost);

-- A night lists these as unscored: they may be present, but have no id, or no time that places them.
CREATE TABLE unplaced_visits AS
SELECT
    coalesce(visit_id, 'no id ' || row_number() OVER (PARTITION BY visit_id ORDER BY arrived_at, patient_id)) AS visit_id,
    patient_id,
    CASE
        WHEN visit_id IS NULL THEN 'The visit has no id, so its rows cannot be found'
        ELSE 'The time of arrival is missing or wrong, and no other row shows it'
    END AS unscored_because,
    source_row
FROM (
    FROM placed_rows ANTI JOIN known_visits USING (visit_id)
    WHERE getvariable('window_start') IS NOT NULL AND CASE
        WHEN departed_at >= coalesce(arrived_at, departed_at) OR is_in_window(departed_at) THEN is_in_window(departed_at)
        WHEN arrived_at IS NOT NULL THEN arrived_at BETWEEN getvariable('as_of') - getvariable('longest_stay') AND getvariable('as_of')
        -- With no arrival, only rows or a departure far from tonight show that the patient is not here.
        ELSE coalesce(first_at, CASE WHEN year(stated_departure) < 2999 THEN stated_departure END, getvariable('as_of'))
            BETWEEN getvariable('window_start') AND getvariable('as_of') + getvariable('longest_stay')
    END
    QUALIFY visit_id IS NULL OR row_number() OVER (PARTITION BY visit_id ORDER BY patient_id) = 1
);

INSERT INTO rejects
SELECT 'emg_visit', visit_id, column_name, reason, value
FROM (
    SELECT
        visit_id,
        CASE WHEN stated.arrived_at IS NULL AND visit_id IS NOT NULL THEN 'arrived_at' ELSE 'visit_id' END AS column_name,
        'empty' AS reason,
        NULL AS value
    FROM emg_visit AS stated
    WHERE stated.arrived_at IS NULL OR (visit_id IS NULL AND stated.arrived_at <= getvariable('as_of'))
    UNION ALL
    SELECT visit_id, 'visit_id', CASE WHEN is_conflicting THEN 'conflicting duplicate' ELSE 'duplicate' END, NULL
    FROM begun_rows JOIN repeats USING (visit_id) WHERE source_row <> kept_row
    UNION ALL
    SELECT placed.visit_id, 'arrived_at', 'contradicted by other rows', stated.arrived_at::VARCHAR
    FROM placed_rows AS placed JOIN emg_visit AS stated ON stated.rowid = source_row
    WHERE stated.arrived_at IS NOT NULL
        AND (is_arrival_estimated OR stated.arrived_at > getvariable('as_of') AND is_in_window(placed.departed_at))
)
-- Extraction has listed the arrivals that it could not read.
WHERE column_name <> 'arrived_at' OR NOT EXISTS (
    FROM rejects WHERE source_table = 'emg_visit' AND rejects.column_name = 'arrived_at' AND row_key = visit_id
);
