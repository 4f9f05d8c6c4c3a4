-- Every result and observation of a visit, those that no model can use included. It follows cleaning, in its connection.
-- Of an undated entry, nobody knows whether it is the latest.
CREATE TEMP VIEW charted AS
SELECT
    visit, source_table, row_key, label, specimen, unit, text, taken_at, known_at,
    known_at IS NULL
        OR source_table = 'lab_result' AND known_at > arrived_at AND taken_at < arrived_at - INTERVAL 1 DAY AS is_undated
FROM readings JOIN visits USING (visit)
WHERE fault IS NULL
UNION ALL
-- A result cannot be reported before its sample is taken, so the time of collection is wrong.
SELECT
    visit, 'lab_result', test_id, coalesce(item, ''), coalesce(specimen, ''), coalesce(unit, ''), coalesce(value, ''),
    NULL, resulted_at, true
FROM lab_result JOIN lab_master USING (test_id) JOIN visits USING (visit_id)
WHERE collected_at > getvariable('as_of') AND resulted_at <= getvariable('as_of')
UNION ALL
-- Where lab_master's rows for one test disagree, its results may be those of each visit that they name.
SELECT visits.visit, source_table, row_key, label, readings.specimen, unit, text, taken_at, known_at, true
FROM readings
JOIN (SELECT DISTINCT test_id, visit_id FROM known_tests SEMI JOIN (FROM tests WHERE is_conflicting) USING (test_id)) ON test_id = row_key
JOIN visits USING (visit_id)
WHERE fault = 'test set aside'
UNION ALL
SELECT
    visit, source_table, parent_id, coalesce(item, ''), coalesce(specimen, ''), coalesce(unit, ''), coalesce(value, ''),
    coalesce(taken_at, collected_at), NULL, true
FROM untimed
LEFT JOIN tests ON source_table = 'lab_result' AND test_id = parent_id
JOIN visits ON visits.visit_id = if(source_table = 'lab_result', tests.visit_id, parent_id)
WHERE source_table <> 'emg_order' AND coalesce(taken_at, collected_at, getvariable('as_of')) <= getvariable('as_of');
