SELECT rowid AS source_row, * FROM visits
