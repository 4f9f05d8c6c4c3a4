-- The test period's visits that a mature night listed, each with the event that those nights could have warned of.
SELECT
    visit_id,
    patient_id,
    arrived_at,
    sex,
    age,
    CASE
        WHEN event_at <= least(getvariable('mature_through'), ended_at + getvariable('horizon'))
            AND (event_at <= ended_at OR getvariable('follows_patients'))
            AND coalesce(left_out_at > event_at, true)
        THEN event_at
    END AS event_at
FROM replayed_visits
WHERE visit IN (SELECT visit FROM replay WHERE period = 'test' AND as_of <= getvariable('mature_through'))
ORDER BY visit
