-- `matches` holds the records in which the event rules found a phrase, and `arrests` the complaints that state one.
CREATE TABLE event_records AS
SELECT
    visit,
    -- A rescue in the ambulance is an event at arrival.
    greatest(ordered_at, arrived_at) AS occurred_at,
    greatest(known_at, arrived_at) AS known_at,
    coalesce(is_event, kind IS NOT NULL) AS is_event,
    coalesce(phrase, 'is_event') AS phrase,
    CASE WHEN is_event THEN NULL WHEN NOT is_event THEN 'is_event' ELSE veto END AS veto
FROM orders
JOIN visits USING (visit)
LEFT JOIN matches ON matches.text = clinical_record
WHERE is_event OR phrase IS NOT NULL
UNION ALL
SELECT visit, arrived_at, arrived_at, true, phrase, NULL
FROM visits
JOIN arrests ON arrests.text = complaint;

CREATE TABLE events AS
SELECT visit, patient, occurred_at, known_at FROM event_records JOIN visits USING (visit) WHERE is_event;

-- A visit's event is the patient's first from its arrival on, whichever visit it is filed under.
UPDATE visits SET event_at = next.occurred_at
FROM (
    SELECT visits.visit, events.occurred_at
    FROM visits
    ASOF JOIN events ON events.patient = visits.patient AND events.occurred_at >= visits.arrived_at
) AS next
WHERE next.visit = visits.visit;

CREATE TEMP TABLE texts AS
SELECT visit, 'complaint' AS kind, complaint AS text, arrived_at AS known_at
FROM visits WHERE complaint IS NOT NULL
UNION ALL
SELECT visit, 'diagnosis', diagnosis, diagnosed_at
FROM visits WHERE diagnosis IS NOT NULL AND diagnosed_at <= getvariable('as_of')
UNION ALL
SELECT visit, order_type, clinical_record, known_at
FROM orders
WHERE order_type IN ('diagnosis', 'medication') AND clinical_record IS NOT NULL AND is_event IS NOT true
    AND clinical_record NOT IN (SELECT text FROM matches WHERE kind IS NOT NULL);
