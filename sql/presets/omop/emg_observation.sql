-- What is measured at the bedside, and so known at once: vital signs, consciousness, pain, oxygen given and body size.
-- lab_master and lab_result take the rest, so the last condition is the same in all three.
-- Concept 3016502 is LOINC 2708-6, which FHIR gives to the vital sign. It is a blood gas only where the source says so.
SELECT
    m.visit_occurrence_id AS visit_id,
    COALESCE(
        NULLIF(CAST(m.measurement_datetime AS TIMESTAMP), CAST(m.measurement_date AS TIMESTAMP)),
        CAST(m.measurement_date AS DATE) + TIME '23:59:59'
    ) AS observed_at,
    CASE
        WHEN m.measurement_concept_id IN ('40762499', '3016502') THEN 'Oxygen saturation'
        ELSE COALESCE(c.concept_name, m.measurement_source_value)
    END AS item,
    COALESCE(
        CASE m.operator_concept_id
            WHEN '4171756' THEN '<' WHEN '4171754' THEN '<=' WHEN '4172704' THEN '>' WHEN '4171755' THEN '>=' ELSE ''
        END || CAST(m.value_as_number AS TEXT),
        a.concept_name,
        m.value_source_value
    ) AS value,
    COALESCE(u.concept_code, m.unit_source_value) AS unit,
    m.measurement_date AS search_date
FROM measurement m
JOIN visit_occurrence v ON v.visit_occurrence_id = m.visit_occurrence_id
LEFT JOIN concept c ON c.concept_id = m.measurement_concept_id AND c.concept_id <> '0'
LEFT JOIN concept a ON a.concept_id = m.value_as_concept_id AND a.concept_id <> '0'
LEFT JOIN concept u ON u.concept_id = m.unit_concept_id AND u.concept_id <> '0'
WHERE v.visit_concept_id IN ('9203', '262') AND (
    m.measurement_concept_id IN ('3027018', '3024171', '3004249', '3012888', '3020891', '40762499', '3025315', '3036277')
    OR c.concept_code IN (
        '8889-8', '8893-0', '8478-0', '85354-9', '55284-4', '8459-0', '8453-3', '8461-6', '8455-8',
        '8328-7', '8329-5', '8331-1', '8332-9', '8333-7', '9269-2', '9267-6', '9268-4', '9270-0', '80288-4',
        '72514-3', '38208-5', '3150-0', '3151-8', '39156-5'
    )
    OR m.measurement_concept_id = '3016502' AND upper(COALESCE(m.measurement_source_value, '')) !~ '^.*(SAO2|ABG|GAS).*$'
)
