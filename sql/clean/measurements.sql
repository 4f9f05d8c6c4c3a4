-- `meanings` says what each spelling of an item, unit and value stands for.
-- A value holds from when it was known until a later one for the same item and time of collection replaces it.
-- Of two that were also known at the same time, the greater wins. Text never replaces a number.
CREATE TABLE measurements AS
SELECT
    visit, item, taken_at, known_at, number, bound, category, source_table,
    lead(known_at) OVER same_sample AS replaced_at,
    (number, category) IS NOT DISTINCT FROM (lead(number) OVER same_sample, lead(category) OVER same_sample) AS is_repeated
FROM readings
JOIN meanings USING (source_table, label, specimen, unit, text)
WHERE fault IS NULL AND reason IS NULL AND known_at IS NOT NULL
WINDOW same_sample AS (
    PARTITION BY visit, item, taken_at, number IS NULL
    ORDER BY known_at, number, category, bound, source_table
);

INSERT INTO rejects
SELECT source_table, visit_id, 'value', CASE WHEN is_repeated THEN 'duplicate' ELSE 'conflicting duplicate' END,
    item || ': ' || coalesce(number::VARCHAR, category)
FROM measurements
JOIN visits USING (visit)
WHERE replaced_at = known_at;

DELETE FROM measurements WHERE replaced_at = known_at;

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

INSERT INTO rejects
SELECT source_table, row_key, CASE WHEN label = '' THEN 'item' ELSE 'value' END, reason, label || ': ' || text
FROM readings
JOIN (FROM meanings WHERE reason IS NOT NULL) USING (source_table, label, specimen, unit, text)
WHERE fault IS NULL AND known_at IS NOT NULL;

CREATE TABLE items AS
SELECT source_table, label, specimen, written_unit AS unit, item, name, standard_unit, is_known,
    sum(n_rows)::BIGINT AS n_rows, coalesce(sum(n_rows) FILTER (reason IS NOT NULL), 0)::BIGINT AS n_set_aside
FROM meanings
WHERE label <> ''
GROUP BY ALL;
