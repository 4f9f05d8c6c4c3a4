-- Each visit's times as the source gave them, by column, to the quarter of an hour so that any zone's hour follows.
-- `is_misplaced` marks what a lost PM does: a time up to 12 hours before the arrival, or a first one 12 hours after it.
WITH
    times AS (
        SELECT 'emg_visit' AS source_table, visit_id,
            unnest(['arrived_at', 'departed_at', 'triaged_at', 'diagnosed_at']) AS name,
            unnest([arrived_at, departed_at, triaged_at, diagnosed_at]) AS stamp
        FROM emg_visit
        UNION ALL SELECT 'lab_master', visit_id, 'collected_at', collected_at FROM lab_master
        UNION ALL SELECT 'lab_result', visit_id, 'resulted_at', resulted_at FROM lab_result JOIN lab_master USING (test_id)
        UNION ALL
        SELECT 'emg_order', visit_id, unnest(['ordered_at', 'recorded_at']), unnest([ordered_at, recorded_at])
        FROM emg_order
        UNION ALL
        SELECT 'emg_observation', visit_id, unnest(['observed_at', 'recorded_at']), unnest([observed_at, recorded_at])
        FROM emg_observation
    ),
    recent AS (
        SELECT source_table, name, visit_id, time_bucket(INTERVAL 15 MINUTE, stamp) AS quarter, min(stamp) AS stamp
        FROM times
        WHERE stamp > getvariable('since') - INTERVAL 7 DAY AND stamp <= getvariable('until')
        GROUP BY ALL
    )
SELECT
    source_table,
    name,
    visit_id,
    quarter::TIMESTAMPTZ AS stamp,
    stamp > getvariable('since') AS is_in_window,
    hours_between(arrived_at, stamp) BETWEEN -12 AND -1
        OR source_table = 'emg_observation'
        AND hours_between(arrived_at, min(stamp) OVER (PARTITION BY source_table, name, visit_id)) BETWEEN 11.5 AND 13
        AS is_misplaced
FROM recent
JOIN (SELECT visit_id, min(arrived_at) AS arrived_at FROM emg_visit GROUP BY visit_id) USING (visit_id)
