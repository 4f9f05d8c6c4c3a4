-- For periods that end at each of `endings`: how many visits of each kind there were, and how many got a row of a feed.
-- Time is counted back from `until` in steps of three hours. A visit's kind is its time since arrival at the period's
-- start and end, in bands, and whether it has left. A row without a feed counts all visits of the kind.
WITH
    ages AS (SELECT getvariable('age_edges') AS edges),
    steps AS (
        SELECT DISTINCT visit, feed, floor(hours_between(known_at, getvariable('until')) / 3)::INTEGER AS step FROM stamps
    ),
    spans AS (
        SELECT
            *,
            floor(hours_between(arrived_at, getvariable('until')) / 3)::INTEGER AS first_step,
            floor(hours_between(ended_at, getvariable('until')) / 3)::INTEGER AS last_step
        FROM stays
        LEFT JOIN (SELECT visit, min(step) AS last_sign FROM steps GROUP BY visit) USING (visit)
    ),
    present AS (
        SELECT
            visit,
            ending,
            hours,
            hours_between(arrived_at, getvariable('until')) - 3 * ending AS age,
            hours_between(arrived_at, ended_at) AS stay,
            coalesce(departed_at <= getvariable('until') AND last_step >= ending, false) AS has_left,
            -- With no row since a day before the period, this may be a patient who left and was never signed out.
            least(last_sign, first_step) >= ending + hours // 3 + 8 AS is_dormant
        FROM (SELECT *, unnest(range(greatest(last_step - 7, 0), first_step + 1)) AS ending FROM spans)
        SEMI JOIN endings USING (ending), unnest([3, 6, 12, 24]) AS periods(hours)
        WHERE last_step < ending + hours // 3
    ),
    kinds AS (
        SELECT
            visit,
            ending,
            hours,
            age > hours AS came_before,
            if(age > hours, len(list_filter(edges, lambda edge: edge < age - hours)) + 1, 0) AS from_band,
            len(list_filter(edges, lambda edge: edge <= least(age, stay))) AS to_band,
            len(list_filter(edges, lambda edge: edge <= age)) AS age_band,
            has_left,
            is_dormant
        FROM present, ages
    ),
    newest AS (
        SELECT visit, feed, ending, min(step) AS step
        FROM (SELECT *, unnest(range(step - 7, step + 1)) AS ending FROM steps)
        SEMI JOIN endings USING (ending)
        GROUP BY ALL
    ),
    hits AS (SELECT kinds.*, feed FROM kinds JOIN newest USING (visit, ending) WHERE step < ending + hours // 3),
    -- Whether a visit leaves, or shows any sign of life, is judged by its age alone.
    counted AS (
        SELECT ending, hours, feed, concat_ws('-', from_band, to_band, if(has_left, 'left', 'here')) AS kind
        FROM (FROM hits WHERE feed <> 'departures' UNION ALL SELECT *, NULL FROM kinds WHERE NOT is_dormant)
        UNION ALL
        SELECT ending, hours, feed, concat_ws('-', from_band, age_band, 'any')
        FROM (
            FROM hits WHERE feed = 'departures'
            UNION ALL SELECT DISTINCT * REPLACE ('source' AS feed) FROM hits WHERE came_before
            UNION ALL SELECT *, NULL FROM kinds
        )
    )
SELECT ending, hours, kind, feed, count(*) AS visits FROM counted GROUP BY ALL
