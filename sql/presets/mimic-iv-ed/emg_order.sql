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
-- A death in hospital belongs to the patient's last stay before it.
SELECT 'hospital-death-' || a.hadm_id, s.stay_id, a.deathtime, 'Died in hospital', 'record', TRUE
FROM admissions a
JOIN edstays s ON s.subject_id = a.subject_id AND s.intime <= a.deathtime
WHERE NOT EXISTS (
    SELECT 1
    FROM edstays later
    WHERE later.subject_id = s.subject_id AND later.intime > s.intime AND later.intime <= a.deathtime
)
