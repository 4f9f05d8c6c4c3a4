-- `watched_spellings` holds the meanings of the items that red_flags.toml lists.
CREATE TABLE entry_meanings AS FROM watched_spellings;

CREATE TABLE entries AS
SELECT
    visit, meaning, hash(source_table, row_key, watched, taken_at) AS sample, taken_at, known_at, is_undated,
    NULL::TIMESTAMP AS withdrawn_at
FROM charted JOIN watched_spellings USING (source_table, label, specimen, unit, text);

UPDATE entries SET withdrawn_at = withdrawals.known_at
FROM (
    SELECT entries.rowid AS position, min(withdrawal.known_at) AS known_at
    FROM entries
    JOIN (FROM entries JOIN entry_meanings USING (meaning) WHERE is_withdrawal) AS withdrawal USING (visit, sample)
    WHERE withdrawal.known_at > entries.known_at
    GROUP BY ALL
) AS withdrawals
WHERE position = entries.rowid;
