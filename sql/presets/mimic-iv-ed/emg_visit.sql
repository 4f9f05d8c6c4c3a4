-- Diagnoses are coded after the stay, so they count from departure. MIMIC stores the codes without their dots.
SELECT
    s.stay_id AS visit_id,
    s.subject_id AS patient_id,
    s.intime AS arrived_at,
    s.outtime AS departed_at,
    s.gender AS sex,
    CAST(p.anchor_age AS INTEGER) - CAST(p.anchor_year AS INTEGER)
        + CAST(EXTRACT(YEAR FROM CAST(s.intime AS TIMESTAMP)) AS INTEGER) AS age,
    CAST(t.acuity AS INTEGER) AS triage_level,
    t.chiefcomplaint AS complaint,
    (
        SELECT string_agg(
            'ICD' || d.icd_version || ':' || CASE
                WHEN d.icd_version = '9' AND d.icd_code LIKE 'E%'
                    THEN regexp_replace(trim(d.icd_code), '^(.{4})(.+)$', '\1.\2')
                ELSE regexp_replace(trim(d.icd_code), '^(.{3})(.+)$', '\1.\2')
            END,
            '; ' ORDER BY CAST(d.seq_num AS INTEGER)
        )
        FROM diagnosis d
        WHERE d.stay_id = s.stay_id
    ) AS diagnosis,
    s.outtime AS diagnosed_at
FROM edstays s
LEFT JOIN patients p ON p.subject_id = s.subject_id
LEFT JOIN triage t ON t.stay_id = s.stay_id
