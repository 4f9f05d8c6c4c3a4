CREATE TEMP MACRO as_flag(text) AS try_cast(regexp_replace(text, '^([01])[.,]0+$', '\1') AS BOOLEAN);

CREATE TEMP VIEW known_orders AS
SELECT
    order_id,
    visit_id,
    visit,
    coalesce(ordered_at, recorded_at) AS ordered_at,
    greatest(ordered_at, recorded_at) AS known_at,
    lower(order_type) AS order_type,
    clinical_record,
    is_event AS flag,
    as_flag(is_event) AS is_event
FROM emg_order
LEFT JOIN visits USING (visit_id)
WHERE coalesce(greatest(emg_order.ordered_at, recorded_at) <= getvariable('as_of'), true);

INSERT INTO rejects
SELECT
    'emg_order',
    order_id,
    CASE WHEN visit IS NULL THEN 'visit_id' ELSE 'ordered_at' END,
    CASE WHEN visit IS NULL THEN visit_fault(visit_id) ELSE 'empty' END,
    NULL
FROM known_orders
WHERE visit IS NULL OR (known_at IS NULL AND order_type IS DISTINCT FROM 'unlisted outcome');

-- An outcome that the settings list neither as an event nor as none.
INSERT INTO rejects
SELECT 'emg_order', order_id, if(known_at IS NULL, 'ordered_at', 'is_event'), order_type, clinical_record
FROM known_orders
WHERE visit IS NOT NULL AND order_type = 'unlisted outcome';

-- The text decides where the flag cannot be read.
INSERT INTO rejects
SELECT 'emg_order', order_id, 'is_event', 'unreadable flag', flag
FROM known_orders
WHERE visit IS NOT NULL AND known_at IS NOT NULL AND flag IS NOT NULL AND is_event IS NULL;

CREATE TEMP VIEW untimed_orders AS
SELECT visit, clinical_record, is_event FROM known_orders WHERE visit IS NOT NULL AND known_at IS NULL
UNION ALL
SELECT visit, value, as_flag(item) FROM untimed JOIN visits ON visit_id = parent_id WHERE source_table = 'emg_order';

CREATE TABLE orders AS
SELECT * EXCLUDE (order_id, visit_id) FROM known_orders WHERE visit IS NOT NULL AND known_at IS NOT NULL;
