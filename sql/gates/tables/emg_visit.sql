-- Whatever is stamped after the as-of does not exist, a later departure included.
SELECT rowid AS source_row, * REPLACE (
    CASE WHEN departed_at <= getvariable('as_of') THEN departed_at END AS departed_at,
    CASE WHEN triaged_at <= getvariable('as_of') THEN triaged_at END AS triaged_at,
    CASE WHEN triaged_at > getvariable('as_of') THEN NULL ELSE triage_level END AS triage_level,
    CASE WHEN diagnosed_at <= getvariable('as_of') THEN diagnosed_at END AS diagnosed_at,
    CASE WHEN diagnosed_at > getvariable('as_of') THEN NULL ELSE diagnosis END AS diagnosis
)
FROM emg_visit
WHERE coalesce(arrived_at <= getvariable('as_of'), true)
