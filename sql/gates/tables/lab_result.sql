SELECT rowid AS source_row, * FROM lab_result WHERE coalesce(resulted_at <= getvariable('as_of'), true)
