-- Every result and observation of a visit, those that no model can use included. It follows cleaning, in its connection.
CREATE TEMP VIEW charted AS
SELECT
    visit, source_table, row_key, label, specimen, unit, text, taken_at, known_at,
    -- Nobody knows whether such an entry is the latest.
    fault IS NOT NULL OR known_at IS NULL AS is_undated
FROM readings
WHERE visit IS NOT NULL
UNION ALL
SELECT
    visit, source_table, parent_id, coalesce(item, ''), coalesce(specimen, ''), coalesce(unit, ''), coalesce(value, ''),
    coalesce(taken_at, collected_at), NULL, true
FROM untimed
LEFT JOIN tests ON source_table = 'lab_result' AND test_id = parent_id
JOIN visits ON visits.visit_id = if(source_table = 'lab_result', tests.visit_id, parent_id)
WHERE source_table <> 'emg_order' AND coalesce(taken_at, collected_at, getvariable('as_of')) <= getvariable('as_of');
