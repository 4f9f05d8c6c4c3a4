-- For each kind of fault and its subject: how many visits have it, of how many that could.
-- One visit's rows go wrong together, so it is visits that are counted and not rows.
WITH
    -- A long stay whose rows are all old says nothing about the present.
    active AS MATERIALIZED (
        FROM stays
        WHERE arrived_at > getvariable('since')
            OR visit IN (SELECT visit FROM measurements WHERE known_at > getvariable('since'))
    ),
    tests AS MATERIALIZED (
        SELECT test_id, min(visit) AS visit FROM lab_master JOIN active USING (visit_id) GROUP BY test_id
    ),
    set_aside AS MATERIALIZED (
        SELECT rejects.*, visit FROM rejects JOIN active ON visit_id = row_key
        WHERE source_table = 'emg_observation'
        UNION ALL
        SELECT rejects.*, visit FROM rejects JOIN tests ON test_id = row_key
        WHERE source_table IN ('lab_master', 'lab_result')
        UNION ALL
        SELECT rejects.*, visit FROM rejects JOIN emg_order ON order_id = row_key JOIN active USING (visit_id)
        WHERE source_table = 'emg_order'
    ),
    verdicts AS (
        SELECT visit, source_table, 'kept' AS verdict FROM measurements SEMI JOIN active USING (visit)
        UNION ALL SELECT visit, 'emg_order', 'kept' FROM orders SEMI JOIN active USING (visit)
        UNION ALL SELECT visit, 'lab_master', 'kept' FROM tests
        UNION ALL
        SELECT visit, source_table, if(reason = 'conflicting duplicate', 'duplicates', 'rejects')
        FROM set_aside
        -- Results still awaited are common at night and gone from the history.
        WHERE reason NOT IN ('duplicate', 'no result', 'states the outcome', 'placeholder time', 'unreadable flag')
            AND reason <> 'unlisted outcome'
            AND (column_name, reason) <> ('resulted_at', 'empty')
    ),
    -- These faults are counted by row, since such a row may belong to no stay.
    badly_timed AS (
        SELECT source_table, count(DISTINCT row_key) AS n
        FROM rejects
        WHERE source_table IN ('emg_visit', 'lab_master', 'emg_order')
            AND (reason = 'unreadable time' AND column_name NOT IN ('triaged_at', 'diagnosed_at')
                OR source_table = 'emg_visit' AND column_name IN ('visit_id', 'arrived_at') AND reason NOT LIKE '%duplicate')
            -- Every night fetches the open visits that have no time at all, however many years they span.
            AND (source_table <> 'emg_visit' OR row_key NOT IN (
                SELECT visit_id FROM emg_visit ANTI JOIN visits USING (visit_id)
                WHERE arrived_at IS NULL AND departed_at IS NULL AND visit_id IS NOT NULL
            ))
        GROUP BY ALL
    ),
    -- A day's rows of one visit or test, with whether that visit or test exists.
    links AS (
        SELECT DISTINCT source_table, visit_id AS parent, stamp::DATE AS day, known.visit_id IS NULL AS is_orphan
        FROM (
            SELECT 'lab_master' AS source_table, visit_id, collected_at AS stamp FROM lab_master
            UNION ALL SELECT 'emg_order', visit_id, ordered_at FROM emg_order
            UNION ALL SELECT 'emg_observation', visit_id, observed_at FROM emg_observation
        )
        LEFT JOIN (SELECT visit_id, max(departed_at) AS departed_at FROM emg_visit GROUP BY ALL) AS known USING (visit_id)
        WHERE stamp > getvariable('since') AND stamp <= least(getvariable('until'), departed_at)
        UNION ALL
        SELECT DISTINCT 'lab_result', test_id, resulted_at::DATE, known.test_id IS NULL
        FROM lab_result LEFT JOIN (SELECT DISTINCT test_id FROM lab_master) AS known USING (test_id)
        WHERE resulted_at > getvariable('since') AND resulted_at <= getvariable('until')
    ),
    faults AS (
        SELECT fact, source_table AS subject, avg((verdict = fact)::INTEGER) >= 0.1 AS is_affected
        FROM verdicts, unnest(['duplicates', 'rejects']) AS facts(fact)
        GROUP BY fact, source_table, visit
        -- One missing visit has rows on many days, and is still only one.
        UNION ALL
        SELECT 'orphans', source_table, is_orphan AND source_table IN (
            SELECT source_table FROM links WHERE is_orphan GROUP BY ALL HAVING count(DISTINCT parent) <> 1
        )
        FROM links
        UNION ALL
        SELECT 'unfilled', unnest(['age', 'sex', 'patient_id']), unnest([age ISNULL, sex ISNULL, patient_id ISNULL])
        FROM stays WHERE arrived_at > getvariable('since')
        UNION ALL
        SELECT 'unscored', unnest(['events', 'leave_out']), unnest([coalesce(event_at <= ended_at, false), left_out_at NOTNULL])
        FROM stays
        UNION ALL
        SELECT 'unmeasured', 'measurements', visit NOT IN (SELECT visit FROM stay_measurements)
        FROM stays WHERE departed_at NOTNULL OR hours_between(arrived_at, ended_at) >= 3
        UNION ALL
        SELECT 'new_wording', kind, bool_and(profile_terms.term IS NULL)
        FROM terms SEMI JOIN active USING (visit) LEFT JOIN profile_terms USING (kind, term)
        WHERE kind IN ('complaint', 'diagnosis', 'medication')
        GROUP BY kind, visit
        -- The rest are per item. `stem` is an item's key without the unit that sets it apart.
        UNION ALL
        SELECT 'other_units', stem, bool_or(item NOT IN (SELECT item FROM profile_items))
        FROM (SELECT DISTINCT visit, item FROM stay_measurements WHERE known_at > getvariable('since') AND number NOTNULL)
        JOIN (SELECT DISTINCT item, split_part(item, ' [', 1) AS stem FROM items) USING (item)
        WHERE stem IN (SELECT split_part(item, ' [', 1) FROM profile_items)
        GROUP BY stem, visit
        UNION ALL
        SELECT 'new_categories', item, bool_or(category NOTNULL AND NOT list_contains(categories, category))
        FROM stay_measurements JOIN profile_items USING (item)
        WHERE known_at > getvariable('since')
        GROUP BY item, visit
        UNION ALL
        SELECT 'lost_values', item, bool_or(is_lost)
        FROM (
            SELECT visit, item, false AS is_lost FROM measurements SEMI JOIN active USING (visit)
            UNION ALL
            SELECT visit, item, true
            FROM set_aside JOIN items ON items.source_table = set_aside.source_table
                AND split_part(value, ': ', 1) = split_part(label, ': ', 1) AND starts_with(value, label || ': ')
            WHERE reason IN ('impossible value', 'unreadable value', 'unit conflict') AND n_set_aside > 0
        ) SEMI JOIN profile_items USING (item)
        GROUP BY item, visit
    ),
    -- An item is awaited where its table has a row within six hours, so that a dead feed is not named item by item.
    early AS MATERIALIZED (
        SELECT DISTINCT visit, source_table, item
        FROM stay_measurements JOIN stays USING (visit, arrived_at)
        WHERE arrived_at > getvariable('since') AND hours_between(arrived_at, known_at) <= 6
            AND (departed_at NOTNULL OR hours_between(arrived_at, ended_at) >= 6)
    )
SELECT fact, subject, count(*) FILTER (is_affected) AS affected, count(*) AS total FROM faults GROUP BY ALL
UNION ALL
SELECT 'has_item', item, coalesce(reported, 0), awaited
FROM profile_items
JOIN (SELECT source_table, count(DISTINCT visit) AS awaited FROM early GROUP BY ALL) USING (source_table)
LEFT JOIN (SELECT source_table, item, count(*) AS reported FROM early GROUP BY ALL) USING (source_table, item)
UNION ALL
SELECT 'rejects', source_table || ' times', coalesce(n, 0), staged
FROM (
    SELECT 'emg_visit' AS source_table, count(*) AS staged FROM emg_visit
    UNION ALL SELECT 'lab_master', count(*) FROM lab_master
    UNION ALL SELECT 'emg_order', count(*) + (SELECT count(*) FROM untimed WHERE source_table = 'emg_order') FROM emg_order
)
LEFT JOIN badly_timed USING (source_table)
WHERE staged > 0
ORDER BY fact, subject
