-- A visit's rescues and its death are one event, dated by the first, as they are in a snapshot's label.
SELECT
    visit_id,
    patient_id,
    arrived_at,
    departed_at,
    min(occurred_at) AS event_at,
    first(if(is_death, 'death', 'rescue') ORDER BY occurred_at, is_death) AS kind,
    first(phrase ORDER BY occurred_at, is_death, phrase) AS phrase,
    min(occurred_at) FILTER (is_death) AS died_at,
    min(known_at) AS recorded_at,
    max(known_at) AS recorded_through
FROM event_records
JOIN visits USING (visit)
WHERE is_event AND coalesce(left_out_at > occurred_at, true)
GROUP BY visit_id, patient_id, arrived_at, departed_at
