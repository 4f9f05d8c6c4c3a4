-- Heart rate, respiratory rate, blood pressures, temperature, oxygen saturation, weight and height.
SELECT
    m.visit_occurrence_id AS visit_id,
    COALESCE(
        NULLIF(CAST(m.measurement_datetime AS TIMESTAMP), CAST(m.measurement_date AS TIMESTAMP)),
        CAST(m.measurement_date AS DATE) + TIME '23:59:59'
    ) AS observed_at,
    CASE m.measurement_concept_id
        WHEN '40762499' THEN 'Oxygen saturation' ELSE COALESCE(c.concept_name, m.measurement_source_value)
    END AS item,
    COALESCE(CAST(m.value_as_number AS TEXT), m.value_source_value) AS value,
    COALESCE(u.concept_code, m.unit_source_value) AS unit,
    m.measurement_date AS search_date
FROM measurement m
JOIN visit_occurrence v ON v.visit_occurrence_id = m.visit_occurrence_id
LEFT JOIN concept c ON c.concept_id = m.measurement_concept_id AND c.concept_id <> '0'
LEFT JOIN concept u ON u.concept_id = m.unit_concept_id AND u.concept_id <> '0'
WHERE v.visit_concept_id IN ('9203', '262')
    AND m.measurement_concept_id IN ('3027018', '3024171', '3004249', '3012888', '3020891', '40762499', '3025315', '3036277')
