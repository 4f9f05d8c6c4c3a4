-- What extraction records beside the source's rows.
CREATE TABLE rejects (source_table VARCHAR, row_key VARCHAR, column_name VARCHAR, reason VARCHAR, value VARCHAR);
CREATE TABLE supplied (source_table VARCHAR, column_name VARCHAR);
