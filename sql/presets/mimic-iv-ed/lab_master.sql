-- A test is a specimen, described by its first row. Labs name no stay, so they are matched by patient and time.
-- A blood gas says in a row of its own that it is venous, and its oxygen would otherwise read as a dying patient's.
SELECT
    l.specimen_id AS test_id,
    s.stay_id AS visit_id,
    l.charttime AS collected_at,
    CASE WHEN EXISTS (
        SELECT 1
        FROM labevents kind JOIN d_labitems named ON named.itemid = kind.itemid
        WHERE kind.specimen_id = l.specimen_id AND named.label = 'Specimen Type'
            AND upper(COALESCE(NULLIF(kind.value, '___'), kind.comments)) ~ '^(.*VEN|MIX).*$'
    ) THEN 'venous' ELSE i.fluid END AS specimen
FROM labevents l
JOIN edstays s ON s.subject_id = l.subject_id AND l.charttime >= s.intime AND l.charttime < s.outtime
LEFT JOIN d_labitems i ON i.itemid = l.itemid
WHERE NOT EXISTS (
    SELECT 1
    FROM labevents earlier
    WHERE earlier.specimen_id = l.specimen_id AND CAST(earlier.labevent_id AS BIGINT) < CAST(l.labevent_id AS BIGINT)
)
