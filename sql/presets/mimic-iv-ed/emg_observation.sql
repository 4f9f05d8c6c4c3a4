-- Triage has no time of its own; it counts from arrival.
SELECT *
FROM (
    SELECT
        v.stay_id AS visit_id,
        v.charttime AS observed_at,
        sign.item,
        CASE sign.item
            WHEN 'temperature' THEN CAST(v.temperature AS TEXT)
            WHEN 'heart rate' THEN CAST(v.heartrate AS TEXT)
            WHEN 'respiratory rate' THEN CAST(v.resprate AS TEXT)
            WHEN 'oxygen saturation' THEN CAST(v.o2sat AS TEXT)
            WHEN 'systolic blood pressure' THEN CAST(v.sbp AS TEXT)
            WHEN 'diastolic blood pressure' THEN CAST(v.dbp AS TEXT)
            WHEN 'pain' THEN CAST(v.pain AS TEXT)
        END AS value,
        -- MIMIC's temperatures are in Fahrenheit, but for some that were typed in Celsius.
        CASE WHEN sign.item = 'temperature' AND CAST(v.temperature AS FLOAT) < 50 THEN '°C' ELSE sign.unit END AS unit
    FROM (
        SELECT stay_id, charttime, temperature, heartrate, resprate, o2sat, sbp, dbp, pain FROM vitalsign
        UNION ALL
        SELECT s.stay_id, s.intime, t.temperature, t.heartrate, t.resprate, t.o2sat, t.sbp, t.dbp, t.pain
        FROM triage t
        JOIN edstays s ON s.stay_id = t.stay_id
    ) v
    CROSS JOIN (
        VALUES
            ('temperature', '°F'), ('heart rate', '/min'), ('respiratory rate', '/min'), ('oxygen saturation', '%'),
            ('systolic blood pressure', 'mmHg'), ('diastolic blood pressure', 'mmHg'), ('pain', NULL)
    ) sign (item, unit)
) observations
WHERE value IS NOT NULL
