CREATE TEMP VIEW garbled_departures AS
SELECT row_key FROM rejects
WHERE source_table = 'emg_visit' AND column_name = 'departed_at' AND reason = 'unreadable time' AND row_key IS NOT NULL;

-- One row per visit that had begun by the as-of. `visit` and `patient` are numbers that mean something in this file only.
CREATE TABLE visits AS
SELECT
    (row_number() OVER (ORDER BY arrived_at, visit_id))::INTEGER AS visit,
    -- A patient whom nobody has identified yet still needs a score.
    (dense_rank() OVER (ORDER BY own_id, CASE WHEN own_id IS NULL THEN visit_id END))::INTEGER AS patient,
    visit_id,
    own_id AS patient_id,
    arrived_at,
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
    NULL::TIMESTAMP AS event_at,
    -- Such a visit is scored, but no model learns from it.
    visit_id IN (FROM garbled_departures) AS is_in_doubt,
    unscored_because
FROM (
    SELECT
        *,
        (arrived_at::DATE - birth_date) / 365.25 AS years,
        CASE WHEN NOT (is_rounded(patient_id) OR regexp_full_match(patient_id, getvariable('stand_in_id'))) THEN patient_id END AS own_id
    FROM known_visits
) AS raw
LEFT JOIN sexes ON sexes.text = raw.sex
LEFT JOIN ages ON ages.text = raw.age
LEFT JOIN levels ON levels.text = raw.triage_level
ORDER BY visit;

-- Why a visit's risk may be too low, in words for its `data_warning`.
CREATE TABLE visit_warnings AS
SELECT visit, warning
FROM (
    SELECT visit, unnest([
        CASE WHEN is_arrival_estimated THEN 'The time of arrival is missing or wrong, so the first record stands in' END,
        CASE WHEN raw.departed_at < raw.arrived_at OR visit_id IN (FROM garbled_departures)
            THEN 'The time of departure is wrong, so the patient counts as present' END,
        CASE WHEN is_conflicting AND raw.unscored_because IS NULL THEN 'The visit has several rows that disagree' END
    ]) AS warning
    FROM known_visits AS raw JOIN visits USING (visit_id)
)
WHERE warning IS NOT NULL;

-- These visits stay, without the faulty field.
INSERT INTO rejects
SELECT 'emg_visit', visit_id, fault.name, fault.reason, fault.text
FROM (
    SELECT visit_id, unnest([
        {name: 'visit_id', reason: CASE WHEN is_rounded(visit_id) THEN 'rounded id' END, text: NULL},
        {name: 'patient_id', text: raw.patient_id, reason: CASE
            WHEN raw.patient_id IS NULL THEN 'empty'
            WHEN is_rounded(raw.patient_id) THEN 'rounded id'
            WHEN visits.patient_id IS NULL THEN 'placeholder id'
        END},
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
    WHEN id IN (SELECT visit_id FROM emg_visit) THEN 'visit set aside'
    ELSE 'orphan'
END;
