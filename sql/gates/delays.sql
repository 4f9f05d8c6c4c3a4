-- Per visit and clock, in hours: from arrival to its first row of a feed, and from collection to its first result.
-- Rows after departure count too, since that is where a clock that runs ahead puts them.
SELECT clock, hours_between(arrived_at, getvariable('until')) AS hours_ago, min(delay) AS delay
FROM (
    SELECT visit, arrived_at, clock, hours_between(arrived_at, known_at) AS delay
    FROM (
        SELECT visit, if(source_table = 'lab_result', 'lab_result', 'emg_observation') AS clock, known_at FROM measurements
        UNION ALL SELECT visit, 'emg_order', known_at FROM orders
        UNION ALL SELECT visit, 'lab_master', collected_at FROM lab_master JOIN stays USING (visit_id)
    )
    JOIN stays USING (visit)
    WHERE known_at <= getvariable('until')
    UNION ALL
    SELECT visit, arrived_at, 'lab_result against lab_master', hours_between(collected_at, resulted_at)
    FROM lab_result JOIN lab_master USING (test_id) JOIN stays USING (visit_id)
    WHERE resulted_at <= getvariable('until') AND collected_at <= getvariable('until')
)
WHERE arrived_at > getvariable('since')
GROUP BY clock, visit, arrived_at
ORDER BY clock
