-- For each of `key_items` and `periods`: the visits that got the item, and the arrivals that should have it by now.
-- It is awaited only where its table has a row within six hours, as in the profile's `has_item`.
WITH
    begun AS (
        SELECT source_table, hours_between(arrived_at, getvariable('until')) AS hours_ago,
            if(departed_at ISNULL, hours_between(arrived_at, ended_at), 'infinity') AS hours_waited
        FROM stays
        JOIN (
            SELECT DISTINCT visit, source_table FROM stay_measurements WHERE hours_between(arrived_at, known_at) <= 6
        ) USING (visit)
    ),
    reported AS (
        SELECT item, hours_between(max(known_at), getvariable('until')) AS hours_ago
        FROM stay_measurements SEMI JOIN key_items USING (item) GROUP BY item, visit
    )
SELECT item, hours, count(*) FILTER (is_reported AND hours_ago < hours), count(*) FILTER (NOT is_reported AND hours_ago < hours)
FROM key_items
LEFT JOIN (
    SELECT item, hours_ago, true AS is_reported FROM reported
    UNION ALL SELECT item, hours_ago, false FROM begun JOIN key_items USING (source_table) WHERE hours_waited >= due_after
) USING (item)
CROSS JOIN periods
GROUP BY item, hours
ORDER BY item, hours DESC
