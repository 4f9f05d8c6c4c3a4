-- One row per visit that had begun by the as-of. `visit` and `patient` are numbers that mean something in this file only.
CREATE TEMP TABLE known_visits AS
SELECT raw.* REPLACE (
    CASE WHEN departed_at <= getvariable('as_of') THEN departed_at END AS departed_at,
    CASE WHEN triaged_at <= getvariable('as_of') THEN triaged_at END AS triaged_at,
    CASE WHEN triaged_at > getvariable('as_of') THEN NULL ELSE triage_level END AS triage_level,
    CASE WHEN diagnosed_at <= getvariable('as_of') THEN diagnosed_at END AS diagnosed_at,
    CASE WHEN diagnosed_at > getvariable('as_of') THEN NULL ELSE diagnosis END AS diagnosis
)
FROM emg_visit AS raw
WHERE arrived_at <= getvariable('as_of') AND visit_id IS NOT NULL;

CREATE TABLE visits AS
SELECT
    (row_number() OVER (ORDER BY arrived_at, visit_id))::INTEGER AS visit,
    -- A patient whom nobody has identified yet still needs a score.
    (dense_rank() OVER (ORDER BY patient_id, CASE WHEN patient_id IS NULL THEN visit_id END))::INTEGER AS patient,
    visit_id,
    patient_id,
    arrived_at,
    -- A departure before the arrival is often a placeholder such as 1900-01-01, for a patient who is still there.
    CASE WHEN departed_at >= arrived_at THEN departed_at END AS departed_at,
    sexes.sex,
    -- The arrival's date is in UTC, where a newborn's birthday may not have begun.
    coalesce(ages.age, CASE WHEN years BETWEEN -1 / 365 AND getvariable('oldest_age') THEN greatest(years, 0) END)::FLOAT AS age,
    levels.triage_level,
    CASE WHEN getvariable('has_triage_times') THEN triaged_at ELSE arrived_at END AS triaged_at,
    complaint,
    diagnosis,
    diagnosed_at,
    NULL::TIMESTAMP AS abandoned_at,
    NULL::TIMESTAMP AS left_out_at,
    NULL::VARCHAR AS left_out_by,
    NULL::TIMESTAMP AS event_at
FROM (SELECT *, (arrived_at::DATE - birth_date) / 365.25 AS years FROM known_visits) AS raw
LEFT JOIN sexes ON sexes.text = raw.sex
LEFT JOIN ages ON ages.text = raw.age
LEFT JOIN levels ON levels.text = raw.triage_level
ORDER BY visit;

INSERT INTO rejects
SELECT 'emg_visit', visit_id, CASE WHEN visit_id IS NULL THEN 'visit_id' ELSE 'arrived_at' END, 'empty', NULL
FROM emg_visit
WHERE arrived_at IS NULL OR (visit_id IS NULL AND arrived_at <= getvariable('as_of'));

-- These visits stay, without the faulty field.
INSERT INTO rejects
SELECT 'emg_visit', visit_id, fault.name, fault.reason, fault.text
FROM (
    SELECT visit_id, unnest([
        {name: 'patient_id', reason: CASE WHEN raw.patient_id IS NULL THEN 'empty' END, text: NULL},
        {name: 'sex', reason: sexes.reason, text: raw.sex},
        {name: 'age', reason: ages.reason, text: raw.age},
        {name: 'birth_date', text: birth_date::VARCHAR, reason:
            CASE WHEN birth_date IS NOT NULL AND visits.age IS NULL THEN 'impossible value' END},
        {name: 'triage_level', reason: levels.reason, text: raw.triage_level},
        {name: 'triaged_at', text: NULL, reason:
            CASE WHEN visits.triage_level IS NOT NULL AND visits.triaged_at IS NULL THEN 'empty' END},
        {name: 'diagnosed_at', text: NULL, reason:
            CASE WHEN raw.diagnosis IS NOT NULL AND raw.diagnosed_at IS NULL THEN 'empty' END},
        {name: 'departed_at', text: raw.departed_at::VARCHAR, reason:
            CASE WHEN raw.departed_at < raw.arrived_at THEN 'before arrival' END}
    ]) AS fault
    FROM known_visits AS raw
    JOIN visits USING (visit_id)
    LEFT JOIN sexes ON sexes.text = raw.sex
    LEFT JOIN ages ON ages.text = raw.age
    LEFT JOIN levels ON levels.text = raw.triage_level
)
WHERE fault.reason IS NOT NULL;

-- Why a row that names a visit has none to join. A visit that begins after the as-of does not exist yet.
CREATE TEMP MACRO visit_fault(id) AS CASE
    WHEN id IN (SELECT visit_id FROM emg_visit WHERE arrived_at > getvariable('as_of')) THEN 'before its visit'
    WHEN id IN (SELECT visit_id FROM emg_visit)
        OR id IN (SELECT row_key FROM rejects WHERE source_table = 'emg_visit') THEN 'visit set aside'
    ELSE 'orphan'
END;
