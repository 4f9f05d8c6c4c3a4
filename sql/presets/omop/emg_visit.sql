-- Concept 9203 is an emergency visit, and 262 one that went on as an admission.
-- Many warehouses fill an unknown time with midnight, so in every table midnight counts as the day's end.
-- Conditions are mostly coded afterwards, so they count from departure.
SELECT *, departed_at AS diagnosed_at
FROM (
    SELECT
        v.visit_occurrence_id AS visit_id,
        v.person_id AS patient_id,
        v.visit_start_datetime AS arrived_at,
        COALESCE(
            NULLIF(CAST(v.visit_end_datetime AS TIMESTAMP), CAST(v.visit_end_date AS TIMESTAMP)),
            CAST(v.visit_end_date AS DATE) + TIME '23:59:59'
        ) AS departed_at,
        v.visit_end_date AS search_date,
        CASE p.gender_concept_id WHEN '8507' THEN 'male' WHEN '8532' THEN 'female' END AS sex,
        make_date(
            CAST(p.year_of_birth AS INTEGER),
            COALESCE(CAST(p.month_of_birth AS INTEGER), 1),
            COALESCE(CAST(p.day_of_birth AS INTEGER), 1)
        ) AS birth_date,
        (
            SELECT string_agg(
                replace(COALESCE(c.concept_name, o.condition_source_value), ',', ''),
                '; ' ORDER BY CAST(o.condition_occurrence_id AS BIGINT)
            )
            FROM condition_occurrence o
            LEFT JOIN concept c ON c.concept_id = o.condition_concept_id AND c.concept_id <> '0'
            WHERE o.visit_occurrence_id = v.visit_occurrence_id
        ) AS diagnosis
    FROM visit_occurrence v
    LEFT JOIN person p ON p.person_id = v.person_id
    WHERE v.visit_concept_id IN ('9203', '262')
) visits
