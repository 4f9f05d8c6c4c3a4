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
SELECT
    item,
    hours,
    (SELECT count(*) FROM reported WHERE item = key_items.item AND hours_ago < hours) AS observed,
    (
        SELECT count(*) FROM begun
        WHERE source_table = key_items.source_table AND hours_ago < hours AND hours_waited >= due_after
    ) AS awaited
FROM key_items, periods
ORDER BY item, hours DESC
