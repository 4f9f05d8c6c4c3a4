-- Pyxis repeats a dispensed drug for each of its codes.
SELECT
    'drug-' || stay_id || '-' || med_rn AS order_id,
    stay_id AS visit_id,
    charttime AS ordered_at,
    name AS clinical_record,
    'medication' AS order_type,
    FALSE AS is_event
FROM pyxis
WHERE gsn_rn = '1'
UNION ALL
SELECT 'death-' || stay_id, stay_id, outtime, 'Died in the emergency department', 'record', TRUE
FROM edstays
WHERE disposition = 'EXPIRED'
UNION ALL
-- Any other death belongs to the patient's last stay before it.
SELECT d.order_id, s.stay_id, d.died_at, d.clinical_record, 'record', TRUE
FROM (
    -- Where the time of death is missing or lies before the arrival, the discharge stands in, and failing that, the
    -- last moment at which the patient is known to have been there.
    SELECT
        'hospital-death-' || hadm_id AS order_id,
        subject_id,
        CASE
            WHEN deathtime >= COALESCE(intime, deathtime) THEN deathtime
            WHEN dischtime >= COALESCE(intime, dischtime) THEN dischtime
            ELSE GREATEST(admittime, intime, outtime)
        END AS died_at,
        'Died in hospital' AS clinical_record
    FROM (
        SELECT
            a.hadm_id,
            a.subject_id,
            CAST(a.admittime AS TIMESTAMP) AS admittime,
            CAST(a.deathtime AS TIMESTAMP) AS deathtime,
            -- A discharge at midnight is a date alone.
            COALESCE(
                NULLIF(CAST(a.dischtime AS TIMESTAMP), date_trunc('day', CAST(a.dischtime AS TIMESTAMP))),
                CAST(a.dischtime AS DATE) + TIME '23:59:59'
            ) AS dischtime,
            max(CAST(own.intime AS TIMESTAMP)) AS intime,
            max(CAST(own.outtime AS TIMESTAMP)) AS outtime
        FROM admissions a
        LEFT JOIN edstays own ON own.subject_id = a.subject_id AND own.hadm_id = a.hadm_id
        WHERE a.deathtime IS NOT NULL OR a.hospital_expire_flag = '1'
        GROUP BY a.hadm_id, a.subject_id, a.admittime, a.deathtime, a.dischtime
    ) fatal
    UNION ALL
    -- The state's register gives the day of a death elsewhere.
    SELECT 'registered-death-' || p.subject_id, p.subject_id, CAST(p.dod AS DATE) + TIME '23:59:59', 'Died'
    FROM patients p
    WHERE p.dod IS NOT NULL
        AND NOT EXISTS (SELECT 1 FROM edstays s WHERE s.subject_id = p.subject_id AND s.disposition = 'EXPIRED')
        AND NOT EXISTS (
            SELECT 1
            FROM admissions a
            WHERE a.subject_id = p.subject_id AND (a.deathtime IS NOT NULL OR a.hospital_expire_flag = '1')
        )
) d
JOIN edstays s ON s.subject_id = d.subject_id AND CAST(s.intime AS TIMESTAMP) <= d.died_at
WHERE NOT EXISTS (
    SELECT 1
    FROM edstays later
    WHERE later.subject_id = s.subject_id AND later.intime > s.intime AND CAST(later.intime AS TIMESTAMP) <= d.died_at
)
