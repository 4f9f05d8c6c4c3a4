-- `meanings` says what each spelling of an item, unit and value stands for. A pair such as 120/80 has two.
CREATE TEMP VIEW meant AS
FROM readings JOIN meanings USING (source_table, label, specimen, unit, text)
WHERE fault IS NULL AND known_at IS NOT NULL;

-- Once a visit has a number for an unlisted item, a dash or a remark under that item is no result.
CREATE TEMP TABLE strays AS
SELECT source_table, source_row, label || ': ' || text AS value
FROM meant
JOIN (
    SELECT visit, item, min(known_at) AS numeric_since
    FROM meant
    WHERE number IS NOT NULL AND reason IS NULL AND has_remarks
    GROUP BY ALL
) USING (visit, item)
WHERE is_remark AND has_remarks AND reason IS NULL AND known_at >= numeric_since;

-- In the source's order, which is usually that of time, so that a batch of snapshots reads few blocks.
CREATE TABLE measurements AS
SELECT
    visit, item, taken_at, known_at, number, bound, category, source_table,
    NULL::TIMESTAMP AS replaced_at, false AS is_repeated, source_row
FROM meant
ANTI JOIN strays USING (source_table, source_row)
WHERE reason IS NULL;

-- DuckDB writes a table all over again if it loses a row in the transaction that made it.
COMMIT;
BEGIN;

-- A value holds from when it was known until a later one for the same item and time of collection replaces it.
-- Of two that were also known at the same time, the greater wins. Text never replaces a number.
UPDATE measurements SET replaced_at = rivals.replaced_at, is_repeated = rivals.is_repeated
FROM (
    SELECT
        rowid AS position,
        lead(known_at) OVER same_sample AS replaced_at,
        (number, category) IS NOT DISTINCT FROM (lead(number) OVER same_sample, lead(category) OVER same_sample) AS is_repeated
    FROM measurements
    -- Few values have a rival, and only those need sorting.
    WHERE hash(visit, item, taken_at) IN (SELECT hash(visit, item, taken_at) FROM measurements GROUP BY 1 HAVING count(*) > 1)
    WINDOW same_sample AS (
        PARTITION BY visit, item, taken_at, number IS NULL
        ORDER BY known_at, number, category, bound, source_table, source_row
    )
) AS rivals
WHERE rivals.position = measurements.rowid AND rivals.replaced_at IS NOT NULL;

CREATE TEMP TABLE without_value AS
SELECT source_table, source_row, row_key, label, unit, text, item, taken_at, known_at, reason, no_result_kind
FROM meant WHERE reason IS NOT NULL;

-- A withdrawal takes back what the same test, or the same observation, said of the item before.
-- It often comes without the unit, which is part of some items' keys.
CREATE TEMP TABLE withdrawn AS
SELECT earlier.source_table, earlier.source_row, earlier.item, min(withdrawal.known_at) AS withdrawn_at
FROM meant AS earlier
JOIN (FROM without_value WHERE no_result_kind = 'withdrawn') AS withdrawal USING (source_table, row_key)
WHERE earlier.known_at < withdrawal.known_at
    AND (source_table = 'lab_result' OR earlier.taken_at = withdrawal.taken_at)
    AND (earlier.item = withdrawal.item OR withdrawal.unit = '' AND (
        earlier.label = withdrawal.label OR split_part(earlier.item, ' [', 1) = split_part(withdrawal.item, ' [', 1)
    ))
GROUP BY ALL;

-- Another test's value that a withdrawn one had replaced holds again, until the next change to that sample's values.
CREATE TEMP TABLE restored AS
WITH
    touched AS (SELECT DISTINCT visit, item, taken_at FROM measurements SEMI JOIN withdrawn USING (source_table, source_row, item)),
    rivals AS (
        SELECT *, number IS NULL AS is_text
        FROM measurements
        SEMI JOIN touched USING (visit, item, taken_at)
        LEFT JOIN withdrawn USING (source_table, source_row, item)
    ),
    changes AS (
        SELECT *, lead(since) OVER (PARTITION BY visit, item, taken_at, is_text ORDER BY since) AS until
        FROM (SELECT DISTINCT visit, item, taken_at, is_text, unnest([known_at, withdrawn_at]) AS since FROM rivals)
        WHERE since IS NOT NULL
    )
SELECT visit, item, taken_at, since AS known_at, number, bound, category, source_table, until AS replaced_at, source_row
FROM rivals JOIN changes USING (visit, item, taken_at, is_text)
WHERE rivals.known_at <= since AND coalesce(withdrawn_at > since, true)
QUALIFY rivals.replaced_at <= since AND 1 = row_number() OVER (
    PARTITION BY visit, item, taken_at, is_text, since
    ORDER BY rivals.known_at DESC, number DESC, category DESC, bound DESC NULLS FIRST, source_table DESC, source_row DESC
);

UPDATE measurements SET replaced_at = least(replaced_at, withdrawn_at)
FROM withdrawn
WHERE (measurements.source_table, measurements.source_row, measurements.item)
    = (withdrawn.source_table, withdrawn.source_row, withdrawn.item);

CREATE TEMP TABLE unused AS
SELECT source_table, source_row, CASE WHEN is_repeated THEN 'duplicate' ELSE 'conflicting duplicate' END AS reason,
    item || ': ' || coalesce(number::VARCHAR, category) AS value
FROM measurements WHERE replaced_at = known_at
UNION ALL
SELECT source_table, source_row, 'no result', value FROM strays
UNION ALL
SELECT source_table, source_row, reason, label || ': ' || text FROM without_value;

DELETE FROM measurements WHERE replaced_at = known_at;

-- One entry per source row. A pair that lost one number still gives the other.
INSERT INTO rejects
SELECT
    source_table,
    row_key,
    CASE WHEN is_half_used THEN 'half of value' WHEN min(reason) = 'empty' THEN 'item' ELSE 'value' END,
    min(reason),
    arg_min(value, (reason, value))
FROM unused
JOIN (
    SELECT 'lab_result' AS source_table, rowid AS source_row, test_id AS row_key FROM lab_result
    UNION ALL
    SELECT 'emg_observation', rowid, visit_id FROM emg_observation
) USING (source_table, source_row)
LEFT JOIN (
    SELECT DISTINCT source_table, source_row, true AS is_half_used
    FROM measurements SEMI JOIN unused USING (source_table, source_row)
) USING (source_table, source_row)
GROUP BY source_table, source_row, row_key, is_half_used;

INSERT INTO measurements BY NAME SELECT *, false AS is_repeated FROM restored;

-- A finding such as "unmeasurable" holds until a later number is known. A snapshot that has both a number and
-- a finding therefore has the finding as the newer.
CREATE TEMP TABLE findings AS
SELECT rowid AS position, visit, item, taken_at, known_at
FROM measurements
WHERE category IS NOT NULL AND item IN (SELECT item FROM meanings WHERE is_numeric AND category IS NOT NULL);

UPDATE measurements SET replaced_at = least(replaced_at, greatest(known_at, ended.measured_at))
FROM (
    SELECT position, min(later.known_at) AS measured_at
    FROM findings AS finding
    JOIN measurements AS later USING (visit, item)
    WHERE later.number IS NOT NULL
        AND (later.taken_at, later.known_at) > (finding.taken_at, finding.known_at)
        AND coalesce(later.replaced_at > finding.known_at, true)
    GROUP BY ALL
) AS ended
WHERE ended.position = measurements.rowid;

CREATE TEMP TABLE unplaced AS FROM readings WHERE fault IS NOT NULL OR known_at IS NULL;

INSERT INTO rejects
SELECT
    source_table,
    row_key,
    CASE
        WHEN source_table = 'lab_result' THEN CASE WHEN fault IS NULL THEN 'resulted_at' ELSE 'test_id' END
        ELSE CASE WHEN fault IS NULL THEN 'observed_at' ELSE 'visit_id' END
    END,
    CASE WHEN fault = 'no visit' THEN visit_fault(row_key) ELSE coalesce(fault, 'empty') END,
    label || ': ' || text
FROM unplaced;

CREATE TABLE items AS
SELECT source_table, label, specimen, written_unit AS unit, item, name, standard_unit, is_known,
    sum(n_rows)::BIGINT AS n_rows, coalesce(sum(n_rows) FILTER (reason IS NOT NULL), 0)::BIGINT AS n_set_aside
FROM meanings
WHERE label <> ''
GROUP BY ALL;
