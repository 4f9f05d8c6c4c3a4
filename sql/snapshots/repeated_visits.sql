-- The same courses as in snapshots.sql, in a third of the time where each visit has several snapshots. Nine courses in
-- ten are a single result. Finding those once per visit spares grouping them once per snapshot.
CREATE OR REPLACE TEMP MACRO courses_of_repeated_visits(from_snapshot, to_snapshot) AS TABLE
WITH
    results AS NOT MATERIALIZED (
        FROM measurements SEMI JOIN (FROM moments WHERE snapshot BETWEEN from_snapshot AND to_snapshot) USING (visit)
    ),
    -- When each item of a visit got its second result. Items that share a hash can only make that earlier, which is safe.
    repeats AS (
        SELECT hash(visit, item) AS series, min(known_at, 2)[2] AS repeated_at FROM results GROUP BY 1 HAVING count(*) > 1
    ),
    marked AS MATERIALIZED (
        SELECT
            visit, item, number, bound, category, taken_at, known_at, replaced_at, steady(number) AS mean,
            coalesce(repeated_at, 'infinity') AS repeated_at
        FROM results LEFT JOIN repeats ON series = hash(visit, item)
    ),
    several AS (FROM known_results(marked, from_snapshot, to_snapshot) WHERE repeated_at <= moment)
FROM courses(several)
UNION ALL
SELECT
    snapshot,
    item,
    number::FLOAT AS number,
    CASE WHEN number IS NOT NULL THEN bound END AS bound,
    category,
    number::FLOAT AS first,
    number::FLOAT AS lowest,
    number::FLOAT AS highest,
    mean,
    NULL AS spread,
    NULL AS slope,
    CASE WHEN hour >= -6 THEN mean END AS mean_6h,
    CASE WHEN hour >= -24 THEN mean END AS mean_24h,
    1::FLOAT AS count,
    (-hour)::FLOAT AS hours_since
FROM known_results(marked, from_snapshot, to_snapshot)
WHERE repeated_at > moment;
