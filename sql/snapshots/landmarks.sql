-- Training moments: each landmark of each visit that was present and event-free then, once its label is mature.
-- `landmarks` lists a name and a time since arrival, which is null for departure. The moment lies within the `minutes`
-- from then, at a place that the arrival time alone fixes, so that nothing of the visit's future chooses it.
CREATE OR REPLACE TABLE candidates AS
SELECT
    visit,
    landmark,
    moment,
    coalesce(event_at <= moment + getvariable('horizon'), false) AS has_event,
    CASE
        WHEN left_out_at <= moment THEN 'left out'
        WHEN unscored_because IS NOT NULL OR is_in_doubt THEN 'faulty record'
        WHEN event_at <= moment THEN 'event before the landmark'
        WHEN moment + getvariable('horizon') + getvariable('recording_lag') > getvariable('as_of') THEN 'not mature'
    END AS dropped_for
FROM (
    SELECT
        *,
        to_minutes((md5_number_lower(arrived_at::VARCHAR) % minutes)::BIGINT) AS delay,
        CASE WHEN since_arrival IS NULL THEN departed_at ELSE arrived_at + since_arrival + delay END AS moment
    FROM visits, landmarks
)
WHERE moment <= getvariable('as_of')
    AND (since_arrival IS NULL OR moment < coalesce(departed_at, abandoned_at, 'infinity'));

CREATE OR REPLACE TABLE moments AS
SELECT row_number() OVER (ORDER BY visit, moment, landmark) - 1 AS snapshot, visit, landmark, moment, has_event
FROM candidates
WHERE dropped_for IS NULL;
