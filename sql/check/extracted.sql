-- What the source holds before cleaning, whatever the as-of.
CREATE TEMP VIEW stamps AS
SELECT 'emg_visit' AS source_table, arrived_at AS stamp, arrived_at > getvariable('as_of') AS is_later FROM emg_visit
UNION ALL
SELECT 'lab_master', collected_at, collected_at > getvariable('as_of') FROM lab_master
UNION ALL
SELECT 'lab_result', resulted_at, resulted_at > getvariable('as_of') OR test_id IN (
    SELECT test_id FROM lab_master GROUP BY test_id HAVING bool_and(coalesce(collected_at > getvariable('as_of'), false))
)
FROM lab_result
UNION ALL
SELECT 'emg_order', ordered_at, greatest(ordered_at, recorded_at) > getvariable('as_of') FROM emg_order
UNION ALL
SELECT 'emg_observation', observed_at, greatest(observed_at, recorded_at) > getvariable('as_of') FROM emg_observation;

CREATE TEMP VIEW check_tables AS
SELECT
    source_table,
    coalesce(n_staged, 0) + coalesce(n_unstaged, 0) AS n_rows,
    coalesce(n_later, 0) AS n_later,
    local_time(first)::DATE::VARCHAR AS first,
    local_time(last)::DATE::VARCHAR AS last
FROM (SELECT source_table, min(rowid) AS position FROM supplied GROUP BY ALL)
LEFT JOIN (
    SELECT source_table, count(*) AS n_staged, count(*) FILTER (is_later) AS n_later, min(stamp) AS first, max(stamp) AS last
    FROM stamps GROUP BY ALL
) USING (source_table)
LEFT JOIN (
    SELECT source_table, count(*) AS n_unstaged FROM untimed GROUP BY ALL
) USING (source_table)
ORDER BY position;

-- Rows well before their parent's time show that two tables are in different time zones.
CREATE TEMP VIEW check_joins AS
WITH
    arrivals AS (SELECT visit_id AS key, min(arrived_at) AS since FROM emg_visit WHERE visit_id NOTNULL GROUP BY ALL),
    samples AS (SELECT test_id AS key, min(collected_at) AS since FROM lab_master WHERE test_id NOTNULL GROUP BY ALL),
    links AS NOT MATERIALIZED (
        SELECT 1 AS position, 'lab_master' AS source_table, 'emg_visit' AS parent, key, since, collected_at AS stamp
        FROM lab_master LEFT JOIN arrivals ON key = visit_id
        UNION ALL
        SELECT 2, 'lab_result', 'lab_master', key, since, resulted_at FROM lab_result LEFT JOIN samples ON key = test_id
        UNION ALL
        SELECT 3, 'emg_order', 'emg_visit', key, since, ordered_at FROM emg_order LEFT JOIN arrivals ON key = visit_id
        UNION ALL
        SELECT 4, 'emg_observation', 'emg_visit', key, since, observed_at
        FROM emg_observation LEFT JOIN arrivals ON key = visit_id
    )
SELECT
    source_table,
    parent,
    count(key) / count(*) AS joined_share,
    count(DISTINCT key) / greatest(1, CASE parent
        WHEN 'emg_visit' THEN (SELECT count(*) FROM arrivals) ELSE (SELECT count(*) FROM samples)
    END) AS parent_share,
    count(*) FILTER (stamp < since - INTERVAL 15 MINUTE) / count(*) AS early_share,
    count(*) FILTER (stamp = since) / count(*) AS simultaneous_share
FROM links
GROUP BY position, source_table, parent
ORDER BY position;
