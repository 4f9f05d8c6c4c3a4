-- `matches` holds the records in which the event rules found a phrase, and `arrests` the complaints that state one.
CREATE TABLE event_records AS
SELECT
    visit,
    -- A rescue in the ambulance is an event at arrival.
    greatest(ordered_at, arrived_at) AS occurred_at,
    greatest(known_at, arrived_at) AS known_at,
    coalesce(is_event, kind IS NOT NULL) AS is_event,
    coalesce(kind = 'death', false) AS is_death,
    ordered_at AS stated_at,
    coalesce(phrase, 'is_event') AS phrase,
    CASE WHEN is_event THEN NULL WHEN NOT is_event THEN 'is_event' ELSE veto END AS veto
FROM orders
JOIN visits USING (visit)
LEFT JOIN matches ON matches.text = clinical_record
WHERE is_event OR phrase IS NOT NULL
UNION ALL
SELECT visit, arrived_at, arrived_at, true, false, arrived_at, phrase, NULL
FROM visits
JOIN arrests ON arrests.text = complaint;

-- A date alone is read as its last second in its table's zone. Who died on the day of leaving did not outlive the visit
-- by hours, as far as anyone knows, and must not give a snapshot at departure.
UPDATE event_records SET occurred_at = departed_at
FROM visits, layouts
WHERE visits.visit = event_records.visit AND is_death AND layout IN ('emg_order', 'event')
    AND date_trunc('second', stated_at AT TIME ZONE 'UTC' AT TIME ZONE timezone)::TIME = TIME '23:59:59'
    AND departed_at > greatest(arrived_at, stated_at - INTERVAL 1 DAY) AND departed_at < stated_at;

-- A death is often filed under the wrong patient. Half an hour allows for vital signs that were charted late.
UPDATE event_records SET is_event = false, veto = 'later vital signs'
FROM (
    SELECT visit, alive_at
    FROM visits
    JOIN (
        SELECT patient, max(taken_at) AS alive_at
        FROM measurements JOIN visits USING (visit)
        WHERE number > CASE
                WHEN item IN ('heart rate', 'respiratory rate', 'systolic pressure', 'oxygen saturation') THEN 0
                WHEN item = 'gcs' THEN 3
            END
            AND replaced_at IS NULL
            -- Values that have no time of their own are often dated at the departure.
            AND taken_at IS DISTINCT FROM departed_at
            AND patient IN (SELECT patient FROM event_records JOIN visits USING (visit) WHERE is_event AND is_death)
        GROUP BY patient
    ) USING (patient)
) AS lives
WHERE lives.visit = event_records.visit AND is_event AND is_death AND alive_at >= stated_at + INTERVAL 30 MINUTE;

CREATE TABLE events AS
SELECT visit, patient, occurred_at, known_at, is_death FROM event_records JOIN visits USING (visit) WHERE is_event;

-- A visit's event is the patient's first from its arrival on, whichever visit it is filed under.
UPDATE visits SET event_at = next.occurred_at
FROM (
    SELECT visits.visit, events.occurred_at
    FROM visits
    ASOF JOIN events ON events.patient = visits.patient AND events.occurred_at >= visits.arrived_at
) AS next
WHERE next.visit = visits.visit;

-- Such a visit may be a case, at a time that nobody knows.
CREATE TEMP TABLE doubts AS
SELECT visit, 'A death is recorded, but vital signs were taken after it' AS warning
FROM event_records WHERE veto = 'later vital signs'
UNION
SELECT visit, 'A rescue or death is recorded without a time'
FROM untimed_orders LEFT JOIN matches ON matches.text = clinical_record WHERE coalesce(is_event, kind IS NOT NULL)
UNION
SELECT visit, 'The recorded outcome is empty or unfamiliar, and may be a rescue or death'
FROM known_orders WHERE visit IS NOT NULL AND order_type = 'unlisted outcome';

UPDATE visits SET is_in_doubt = true WHERE event_at IS NULL AND visit IN (SELECT visit FROM doubts);
INSERT INTO visit_warnings FROM doubts;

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
