CREATE TEMP MACRO local_time(utc) AS timezone(getvariable('zone'), timezone('UTC', utc));

-- Whether an entry of `rejects` is a faulty field of a row that stays, rather than a row that was set aside.
CREATE TEMP MACRO is_field(source_table, column_name, reason) AS
    column_name IN ('half of value', 'is_event', 'collected_at')
    OR reason IN ('placeholder time', 'unreadable, recorded_at used', 'rounded id') AND column_name <> 'arrived_at'
    OR source_table = 'emg_visit' AND column_name NOT IN ('visit_id', 'arrived_at');
