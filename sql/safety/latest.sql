-- For each row of `looks` and each watched item: the latest entries that could be read, those that could not and are
-- no older, and all that have no time. Entries of one time are all kept, so that the worse is never hidden.
WITH
    known AS (
        SELECT
            look, meaning, series, problem IS NULL AS is_read, is_undated, taken_at, known_at,
            CASE WHEN NOT is_undated THEN (taken_at, known_at) END AS position
        FROM looks
        JOIN entries USING (visit)
        JOIN entry_meanings USING (meaning)
        WHERE coalesce(taken_at <= taken_by, true) AND coalesce(known_at <= known_by, true)
            AND coalesce(withdrawn_at > known_by, true) AND NOT is_withdrawal
    ),
    newest AS (
        SELECT look, series, max(position) FILTER (is_read) AS of_read, max(position) AS of_all FROM known GROUP BY ALL
    )
SELECT DISTINCT look, meaning, is_undated, taken_at, known_at
FROM known JOIN newest USING (look, series)
WHERE is_undated OR position = if(is_read, of_read, of_all)
