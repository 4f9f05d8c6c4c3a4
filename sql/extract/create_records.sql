-- What extraction records beside the source's rows.
CREATE TABLE rejects (source_table VARCHAR, row_key VARCHAR, column_name VARCHAR, reason VARCHAR, value VARCHAR);
CREATE TABLE supplied (source_table VARCHAR, column_name VARCHAR);
CREATE TABLE layouts (layout VARCHAR, timezone VARCHAR);
-- The results, observations and orders that are known at no readable time. No model sees them, but staff are told.
CREATE TABLE untimed (
    source_table VARCHAR, parent_id VARCHAR, item VARCHAR, value VARCHAR, unit VARCHAR, taken_at TIMESTAMP
);
-- A night's values of the site's show_columns.
CREATE TABLE shown (visit_id VARCHAR, column_name VARCHAR, value VARCHAR);
