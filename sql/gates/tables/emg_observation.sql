SELECT rowid AS source_row, * FROM emg_observation WHERE coalesce(greatest(observed_at, recorded_at) <= getvariable('as_of'), true)
