-- The label of each row of `scores`, by the rule of training. `newest` is the time that the source reaches.
SELECT
    * EXCLUDE (event_at, is_within),
    CASE WHEN unknown_because IS NULL THEN is_within END AS has_event,
    CASE WHEN unknown_because IS NULL AND is_within THEN event_at END AS event_at
FROM (
    SELECT
        scores.*,
        event_at,
        coalesce(event_at <= scored_at + getvariable('horizon'), false) AS is_within,
        CASE
            -- Cleaning makes up a visit for rows that have lost theirs, but it links to no patient.
            WHEN visit IS NULL OR visits.unscored_because IS NOT NULL THEN 'the visit is no longer in the source'
            WHEN event_at <= scored_at THEN 'the event came before the score, and was recorded late'
            WHEN is_in_doubt AND event_at IS NULL THEN 'the outcome is in doubt'
            WHEN status = 'departed' AND NOT getvariable('follows_patients')
                THEN 'the source records no events after departure'
            WHEN scored_at + getvariable('horizon') > getvariable('newest') THEN 'the source ends before the horizon'
        END AS unknown_because
    FROM scores
    LEFT JOIN visits USING (visit_id)
)
ORDER BY as_of, visit_id
