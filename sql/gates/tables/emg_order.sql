SELECT rowid AS source_row, * FROM emg_order WHERE coalesce(greatest(ordered_at, recorded_at) <= getvariable('as_of'), true)
