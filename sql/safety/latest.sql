-- For each row of `looks` and each watched item, the entries that no later one of the same weight or more has
-- superseded, and all that have no time. Entries of one time are all kept, so that the worse is never hidden.
WITH
    known AS (
        SELECT
            look, meaning, watched, weight, is_undated, taken_at, known_at,
            CASE WHEN NOT is_undated THEN (taken_at, known_at) END AS position
        FROM looks
        JOIN entries USING (visit)
        JOIN entry_meanings USING (meaning)
        WHERE coalesce(taken_at <= taken_by, true) AND coalesce(known_at <= known_by, true)
            AND coalesce(withdrawn_at > known_by, true) AND NOT is_withdrawal
    ),
    newest AS (
        SELECT look, watched, weight, max(max(position)) OVER (PARTITION BY look, watched ORDER BY weight DESC) AS latest
        FROM known
        GROUP BY look, watched, weight
    )
SELECT DISTINCT look, meaning, is_undated, taken_at, known_at
FROM known JOIN newest USING (look, watched, weight)
WHERE is_undated OR position = latest
