-- Each measurement is a test of its own, except for the vital signs, which are in emg_observation.
SELECT
    m.measurement_id AS test_id,
    m.visit_occurrence_id AS visit_id,
    COALESCE(CAST(m.measurement_datetime AS TIMESTAMP), CAST(m.measurement_date AS TIMESTAMP)) AS collected_at,
    m.measurement_date AS search_date
FROM measurement m
JOIN visit_occurrence v ON v.visit_occurrence_id = m.visit_occurrence_id
LEFT JOIN concept c ON c.concept_id = m.measurement_concept_id AND c.concept_id <> '0'
WHERE v.visit_concept_id IN ('9203', '262') AND (
    m.measurement_concept_id IN ('3027018', '3024171', '3004249', '3012888', '3020891', '40762499', '3025315', '3036277')
    OR c.concept_code IN (
        '8889-8', '8893-0', '8478-0', '85354-9', '55284-4', '8459-0', '8453-3', '8461-6', '8455-8',
        '8328-7', '8329-5', '8331-1', '8332-9', '8333-7', '9269-2', '9267-6', '9268-4', '9270-0', '80288-4',
        '72514-3', '38208-5', '3150-0', '3151-8', '39156-5'
    )
    OR m.measurement_concept_id = '3016502' AND upper(COALESCE(m.measurement_source_value, '')) !~ '^.*(SAO2|ABG|GAS).*$'
) IS NOT TRUE
