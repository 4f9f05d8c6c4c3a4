-- What each past run in `nights` would have listed, by the rules of night.sql and from what was known then.
-- `periods` names the period of each visit to replay.
CREATE OR REPLACE TEMP TABLE replayed_visits AS
WITH
    -- A night knows that a visit has had its event once any of the patient's events since arrival is recorded.
    recorded AS (
        SELECT patient, occurred_at, min(known_at) OVER (PARTITION BY patient ORDER BY occurred_at DESC) AS known_at
        FROM events
    )
SELECT
    visits.*,
    period,
    recorded.known_at AS event_known_at,
    arrived_at + getvariable('longest_stay') AS abandoned_from,
    coalesce(departed_at, abandoned_from) AS ended_at
FROM visits
JOIN periods USING (visit_id)
ASOF LEFT JOIN recorded ON recorded.patient = visits.patient AND recorded.occurred_at >= visits.arrived_at
WHERE unscored_because IS NULL AND NOT is_in_doubt;

CREATE OR REPLACE TEMP TABLE replay AS
SELECT
    visit,
    period,
    as_of,
    event_at,
    CASE
        WHEN event_known_at <= as_of THEN 'event_recorded'
        WHEN departed_at <= as_of THEN 'departed'
        ELSE 'in_department'
    END AS status,
    CASE WHEN status <> 'event_recorded' THEN least(departed_at, as_of) END AS scored_at
FROM replayed_visits
JOIN nights ON arrived_at <= as_of AND ended_at > window_start
WHERE (departed_at <= as_of OR abandoned_from > as_of) AND coalesce(left_out_at > as_of, true);

CREATE OR REPLACE TEMP TABLE moments AS
SELECT
    row_number() OVER (ORDER BY visit, as_of) - 1 AS snapshot,
    visit,
    CASE WHEN status = 'departed' THEN 'departure' ELSE 'as_of' END AS landmark,
    scored_at AS moment,
    as_of <= getvariable('mature_through') AS is_mature,
    -- A score that is published after an event, which was yet to be recorded, has warned of nothing.
    CASE
        WHEN is_mature AND (status = 'in_department' OR getvariable('follows_patients'))
        THEN coalesce(event_at > as_of AND event_at <= scored_at + getvariable('horizon'), false)
    END AS has_event,
    period,
    as_of
FROM (
    -- Later runs publish a departed visit's score again.
    FROM replay WHERE scored_at IS NOT NULL QUALIFY as_of = min(as_of) OVER (PARTITION BY visit, scored_at, status)
);
