-- Lab results and observations known by the as-of, in one shape. Empty text stands for null, so that spellings join.
CREATE TEMP TABLE tests AS
SELECT
    test_id,
    min(visit_id) AS visit_id,
    min(collected_at) AS collected_at,
    min(specimen) AS specimen,
    count(*) > 1 AS is_conflicting
FROM (SELECT DISTINCT * FROM lab_master WHERE test_id IS NOT NULL)
GROUP BY test_id;

INSERT INTO rejects
SELECT 'lab_master', test_id, column_name, reason, NULL
FROM (
    SELECT
        test_id,
        CASE WHEN test_id IS NULL OR is_conflicting THEN 'test_id' ELSE 'visit_id' END AS column_name,
        CASE
            WHEN test_id IS NULL THEN 'empty'
            WHEN is_conflicting THEN 'conflicting duplicate'
            ELSE visit_fault(raw.visit_id)
        END AS reason
    FROM lab_master AS raw
    LEFT JOIN tests USING (test_id)
    LEFT JOIN visits ON visits.visit_id = raw.visit_id
    WHERE coalesce(raw.collected_at <= getvariable('as_of'), true) AND (test_id IS NULL OR is_conflicting OR visit IS NULL)
);

CREATE TEMP VIEW readings AS
SELECT * FROM (
    SELECT
        'lab_result' AS source_table,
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
