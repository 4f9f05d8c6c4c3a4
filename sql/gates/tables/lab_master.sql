SELECT rowid AS source_row, * FROM lab_master WHERE coalesce(collected_at <= getvariable('as_of'), true)
