SELECT
    'drug-' || d.drug_exposure_id AS order_id,
    d.visit_occurrence_id AS visit_id,
    COALESCE(
        NULLIF(CAST(d.drug_exposure_start_datetime AS TIMESTAMP), CAST(d.drug_exposure_start_date AS TIMESTAMP)),
        CAST(d.drug_exposure_start_date AS DATE) + TIME '23:59:59'
    ) AS ordered_at,
    COALESCE(c.concept_name, d.drug_source_value) AS clinical_record,
    'medication' AS order_type,
    FALSE AS is_event,
    d.drug_exposure_start_date AS search_date
FROM drug_exposure d
JOIN visit_occurrence v ON v.visit_occurrence_id = d.visit_occurrence_id
LEFT JOIN concept c ON c.concept_id = d.drug_concept_id AND c.concept_id <> '0'
WHERE v.visit_concept_id IN ('9203', '262')
UNION ALL
-- The event rules decide from its name whether a procedure is a rescue.
SELECT
    'procedure-' || p.procedure_occurrence_id,
    p.visit_occurrence_id,
    COALESCE(
        NULLIF(CAST(p.procedure_datetime AS TIMESTAMP), CAST(p.procedure_date AS TIMESTAMP)),
        CAST(p.procedure_date AS DATE) + TIME '23:59:59'
    ),
    COALESCE(c.concept_name, p.procedure_source_value),
    'record',
    NULL,
    p.procedure_date
FROM procedure_occurrence p
JOIN visit_occurrence v ON v.visit_occurrence_id = p.visit_occurrence_id
LEFT JOIN concept c ON c.concept_id = p.procedure_concept_id AND c.concept_id <> '0'
WHERE v.visit_concept_id IN ('9203', '262')
UNION ALL
-- A death belongs to the person's last emergency visit before it.
SELECT
    'death-' || d.person_id,
    v.visit_occurrence_id,
    COALESCE(
        NULLIF(CAST(d.death_datetime AS TIMESTAMP), CAST(d.death_date AS TIMESTAMP)),
        CAST(d.death_date AS DATE) + TIME '23:59:59'
    ),
    'Died',
    'record',
    TRUE,
    d.death_date
FROM death d
JOIN visit_occurrence v ON v.person_id = d.person_id AND v.visit_start_date <= d.death_date
WHERE v.visit_concept_id IN ('9203', '262') AND NOT EXISTS (
    SELECT 1
    FROM visit_occurrence later
    WHERE later.person_id = v.person_id AND later.visit_concept_id IN ('9203', '262')
        AND later.visit_start_date <= d.death_date
        AND (later.visit_start_datetime, CAST(later.visit_occurrence_id AS BIGINT))
            > (v.visit_start_datetime, CAST(v.visit_occurrence_id AS BIGINT))
)
