-- Lab results and observations known by the as-of, in one shape. Empty text stands for null, so that spellings join.
CREATE TEMP VIEW known_tests AS
SELECT *, rowid AS source_row FROM lab_master WHERE coalesce(collected_at <= getvariable('as_of'), true);

-- A row from after the as-of contradicts nothing. It only tells that its test's results do not exist yet.
CREATE TEMP TABLE tests AS
SELECT
    test_id,
    min(visit_id) AS visit_id,
    min(collected_at) AS collected_at,
    min(specimen) AS specimen,
    count(*) > 1 AS is_conflicting,
    min(source_row) AS first_row
FROM (
    SELECT test_id, visit_id, collected_at, specimen, min(source_row) AS source_row
    FROM known_tests WHERE test_id IS NOT NULL GROUP BY ALL
)
GROUP BY test_id;

INSERT INTO tests
SELECT test_id, NULL, min(collected_at), NULL, false, NULL
FROM lab_master ANTI JOIN tests USING (test_id)
WHERE test_id IS NOT NULL
GROUP BY test_id;

INSERT INTO rejects
SELECT 'lab_master', test_id, column_name, reason, NULL
FROM (
    SELECT
        test_id,
        CASE WHEN test_id IS NULL OR is_conflicting OR visit IS NOT NULL THEN 'test_id' ELSE 'visit_id' END AS column_name,
        CASE
            WHEN test_id IS NULL THEN 'empty'
            WHEN is_conflicting THEN 'conflicting duplicate'
            WHEN visit IS NULL THEN visit_fault(raw.visit_id)
            ELSE 'duplicate'
        END AS reason
    FROM known_tests AS raw
    LEFT JOIN tests USING (test_id)
    LEFT JOIN visits ON visits.visit_id = raw.visit_id
    WHERE test_id IS NULL OR is_conflicting OR visit IS NULL OR source_row <> first_row
);

CREATE TEMP VIEW readings AS
SELECT * FROM (
    SELECT
        'lab_result' AS source_table,
        lab_result.rowid AS source_row,
        test_id AS row_key,
        visit,
        coalesce(item, '') AS label,
        coalesce(specimen, '') AS specimen,
        coalesce(unit, '') AS unit,
        coalesce(value, '') AS text,
        coalesce(collected_at, resulted_at) AS taken_at,
        CASE WHEN resulted_at IS NOT NULL THEN greatest(resulted_at, collected_at) END AS known_at,
        CASE
            WHEN tests.test_id IS NULL THEN 'orphan'
            WHEN is_conflicting OR visit IS NULL THEN 'test set aside'
        END AS fault
    FROM lab_result
    LEFT JOIN tests USING (test_id)
    LEFT JOIN visits USING (visit_id)
    UNION ALL
    SELECT
        'emg_observation',
        emg_observation.rowid,
        visit_id,
        visit,
        coalesce(item, ''),
        '',
        coalesce(unit, ''),
        coalesce(value, ''),
        coalesce(observed_at, recorded_at),
        greatest(observed_at, recorded_at),
        CASE WHEN visit IS NULL THEN 'no visit' END
    FROM emg_observation
    LEFT JOIN visits USING (visit_id)
)
WHERE coalesce(known_at, taken_at, getvariable('as_of')) <= getvariable('as_of');
