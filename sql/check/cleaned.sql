-- What cleaning and the snapshots made of the source.
CREATE TEMP VIEW check_rejects AS
SELECT *, is_field(source_table, column_name, reason) AS is_row_kept FROM rejects ORDER BY ALL;

-- The rows in use are counted where they are used, so that one that went missing shows as a difference.
CREATE TEMP VIEW check_used AS
SELECT 'emg_visit' AS source_table, count(*) AS n_used FROM visits
UNION ALL
SELECT 'lab_master', count(DISTINCT test_id)
FROM lab_master
SEMI JOIN visits USING (visit_id)
ANTI JOIN (FROM rejects WHERE source_table = 'lab_master' AND reason = 'conflicting duplicate') ON row_key = test_id
WHERE coalesce(collected_at <= getvariable('as_of'), true)
UNION ALL
SELECT 'emg_order', count(*) FROM orders
UNION ALL
SELECT source_table, count(DISTINCT source_row) FROM measurements GROUP BY source_table;

CREATE TEMP VIEW check_visits AS
SELECT
    count(*) AS n_visits,
    count(DISTINCT patient) AS n_patients,
    count(*) FILTER (departed_at IS NULL AND abandoned_at IS NULL) AS n_present,
    count(abandoned_at) AS n_unclosed,
    (SELECT count(*) FROM rejects WHERE reason = 'shared with a stranger') AS n_of_shared_ids,
    count(sex) AS sex,
    count(age) AS age,
    count(triage_level) AS triage_level,
    count(complaint) AS complaint,
    count(diagnosis) AS diagnosis
FROM visits;

CREATE TEMP VIEW check_left_out AS
SELECT left_out_by AS filter, count(*) AS n_visits FROM visits WHERE left_out_at NOTNULL GROUP BY ALL;

CREATE TEMP VIEW check_items AS
SELECT
    item,
    CASE
        WHEN NOT is_known THEN 'unlisted'
        -- Another fluid has units of its own, and words need none.
        WHEN item LIKE '%]' AND item NOT LIKE '%) [%' AND median NOTNULL THEN 'unit not converted'
        ELSE 'listed'
    END AS status,
    standard_unit AS unit,
    coalesce(n_visits, 0) AS n_visits,
    n_rows,
    n_set_aside,
    median,
    labels,
    written_units
FROM (
    SELECT
        item,
        bool_or(is_known) AS is_known,
        min(standard_unit) AS standard_unit,
        sum(n_rows)::BIGINT AS n_rows,
        sum(n_set_aside)::BIGINT AS n_set_aside,
        string_agg(DISTINCT label, ' | ' ORDER BY label) AS labels,
        string_agg(DISTINCT coalesce(unit, 'none'), ' | ' ORDER BY coalesce(unit, 'none')) AS written_units
    FROM items GROUP BY item
)
LEFT JOIN (
    SELECT item, count(DISTINCT visit) AS n_visits, quantile_disc(number, 0.5) AS median FROM measurements GROUP BY item
) USING (item)
ORDER BY n_visits DESC, item;

CREATE TEMP VIEW check_months AS
SELECT strftime(local_time(arrived_at), '%Y-%m') AS month, count(*) AS n_visits, count(first_event) AS n_with_event,
    count(*) FILTER (first_event > departed_at) AS n_after_departure
FROM visits
LEFT JOIN (SELECT visit, min(occurred_at) AS first_event FROM events GROUP BY visit) USING (visit)
GROUP BY month
ORDER BY month;

CREATE TEMP VIEW check_phrases AS
SELECT phrase, is_event, veto, count(*) AS n_records, count(DISTINCT visit) AS n_visits
FROM event_records
GROUP BY ALL
ORDER BY n_records DESC, phrase, veto;

CREATE TEMP VIEW check_events AS
SELECT visit_id, local_time(occurred_at) AS occurred_at, is_event, phrase, veto
FROM event_records JOIN visits USING (visit)
ORDER BY ALL;

CREATE TEMP VIEW check_terms AS
SELECT term, CASE WHEN is_known THEN 'listed' ELSE 'unlisted' END AS status, n_visits FROM term_spellings
UNION ALL
SELECT term, 'drug', count(DISTINCT visit) FROM terms WHERE kind = 'medication' GROUP BY term
ORDER BY n_visits DESC, term, status;

CREATE TEMP VIEW check_landmarks AS
SELECT
    landmark,
    count(*) FILTER (dropped_for IS NULL) AS n_snapshots,
    count(*) FILTER (dropped_for IS NULL AND has_event) AS n_with_event,
    count(*) FILTER (dropped_for = 'event before the landmark') AS n_event_before,
    count(*) FILTER (dropped_for = 'not mature') AS n_not_mature,
    count(*) FILTER (dropped_for = 'left out') AS n_left_out
FROM candidates
GROUP BY landmark;
