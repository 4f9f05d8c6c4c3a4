-- The visits whose departure looks like a default in place of "still here": their arrival, or the time of the load.
WITH
    occupied AS (
        SELECT DISTINCT arrived_at, max(coalesce(departed_at, abandoned_at, 'infinity')) OVER (ORDER BY arrived_at) AS until
        FROM stays
    ),
    -- Moments at which five or more left together and nobody stayed.
    emptied AS (
        SELECT departed_at
        FROM (SELECT departed_at FROM stays WHERE departed_at > arrived_at GROUP BY ALL HAVING count(*) >= 5)
        ASOF JOIN occupied ON departed_at > arrived_at
        WHERE until = departed_at
    )
SELECT 'departure on arrival', count(*) FILTER (departed_at = arrived_at), count(*) FROM stays
UNION ALL
SELECT 'departure of everyone at once', count(*) FILTER (departed_at IN (FROM emptied)), count(*) FROM stays
ORDER BY ALL
