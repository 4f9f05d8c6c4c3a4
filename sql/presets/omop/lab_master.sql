-- Each measurement is a test of its own, except for the vital signs, which are in emg_observation.
SELECT
    m.measurement_id AS test_id,
    m.visit_occurrence_id AS visit_id,
    COALESCE(CAST(m.measurement_datetime AS TIMESTAMP), CAST(m.measurement_date AS TIMESTAMP)) AS collected_at,
    m.measurement_date AS search_date
FROM measurement m
JOIN visit_occurrence v ON v.visit_occurrence_id = m.visit_occurrence_id
WHERE v.visit_concept_id IN ('9203', '262')
    AND m.measurement_concept_id NOT IN ('3027018', '3024171', '3004249', '3012888', '3020891', '40762499', '3025315', '3036277')
