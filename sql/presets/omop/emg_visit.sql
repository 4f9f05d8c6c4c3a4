-- Concept 9203 is an emergency visit, and 262 one that went on as an admission.
-- Many warehouses fill an unknown time with midnight, so in every table midnight counts as the day's end.
-- Conditions are mostly coded afterwards, so they count from departure.
SELECT
    visit_id,
    patient_id,
    arrived_at,
    CASE WHEN NOT is_open THEN ended_at END AS departed_at,
    search_date,
    sex,
    birth_date,
    CASE WHEN NOT is_open THEN diagnosis END AS diagnosis,
    CASE WHEN NOT is_open THEN ended_at END AS diagnosed_at
FROM (
    SELECT
        v.visit_occurrence_id AS visit_id,
        v.person_id AS patient_id,
        v.visit_start_datetime AS arrived_at,
        -- An end that is not known is also filled with the start.
        COALESCE(
            NULLIF(
                NULLIF(CAST(v.visit_end_datetime AS TIMESTAMP), CAST(v.visit_end_date AS TIMESTAMP)),
                CAST(v.visit_start_datetime AS TIMESTAMP)
            ),
            CAST(v.visit_end_date AS DATE) + TIME '23:59:59'
        ) AS ended_at,
        -- A visit must have an end, so one that goes on has the time of the export and concept 32220, "Still patient".
        -- CDM 5.3 and 5.4 name the destination differently. A name that the table lacks is found in `absent`.
        EXISTS (
            SELECT 1
            FROM (SELECT 0 AS visit_type_concept_id, 0 AS discharged_to_concept_id, 0 AS discharge_to_concept_id) absent
            WHERE EXISTS (
                SELECT 1
                FROM visit_occurrence same
                WHERE same.visit_occurrence_id = v.visit_occurrence_id AND (
                    visit_type_concept_id = '32220' OR discharged_to_concept_id = '32220' OR discharge_to_concept_id = '32220'
                )
            )
        ) AS is_open,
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
