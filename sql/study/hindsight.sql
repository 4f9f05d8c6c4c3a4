-- The ED paper's moments, one for each visit: just before its event, or else its end. No night could know them.
CREATE OR REPLACE TEMP TABLE moments AS
SELECT
    row_number() OVER (ORDER BY visit) - 1 AS snapshot,
    visit,
    'hindsight' AS landmark,
    least(ended_at, event_at - INTERVAL 1 MICROSECOND) AS moment,
    coalesce(event_at <= ended_at + getvariable('horizon'), false) AS has_event
FROM (SELECT *, coalesce(departed_at, abandoned_at) AS ended_at FROM visits WHERE left_out_at IS NULL)
WHERE ended_at + getvariable('horizon') + getvariable('recording_lag') <= getvariable('as_of');
