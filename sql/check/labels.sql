-- The numbers of each label as they were written, impossible ones included. It follows cleaning, in its connection.
CREATE TABLE labels AS
SELECT
    source_table, label, nullif(specimen, '') AS specimen, written_unit, mapped_label, mapped_unit, item,
    sum(n_rows)::BIGINT AS n_numbers,
    min(written_number) FILTER (share_up_to >= 0.05) AS low,
    min(written_number) FILTER (share_up_to >= 0.5) AS median,
    min(written_number) FILTER (share_up_to >= 0.95) AS high
FROM (
    SELECT *, sum(n_rows) OVER (same_label ORDER BY written_number) / sum(n_rows) OVER same_label AS share_up_to
    FROM meanings
    WHERE written_number IS NOT NULL AND coalesce(reason, 'impossible value') = 'impossible value'
    WINDOW same_label AS (PARTITION BY source_table, label, specimen, written_unit, mapped_unit, item)
)
GROUP BY ALL
ORDER BY n_numbers DESC, label, item;
