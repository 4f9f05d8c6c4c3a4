-- The rows of a visit or test that was set aside follow it, so that they are not mistaken for a broken join.
CREATE TEMP TABLE lost_visits AS
SELECT row_key AS visit_id FROM rejects WHERE source_table = 'emg_visit' AND row_key IS NOT NULL
EXCEPT SELECT visit_id FROM emg_visit;

INSERT INTO rejects
SELECT source_table, row_key, 'visit_id', 'visit set aside', visit_id
FROM (
    SELECT 'lab_master' AS source_table, test_id AS row_key, visit_id FROM lab_master
    UNION ALL SELECT 'emg_order', order_id, visit_id FROM emg_order
    UNION ALL SELECT 'emg_observation', visit_id, visit_id FROM emg_observation
) SEMI JOIN lost_visits USING (visit_id);

DELETE FROM lab_master WHERE visit_id IN (FROM lost_visits);
DELETE FROM emg_order WHERE visit_id IN (FROM lost_visits);
DELETE FROM emg_observation WHERE visit_id IN (FROM lost_visits);

CREATE TEMP TABLE lost_tests AS
SELECT row_key AS test_id FROM rejects WHERE source_table = 'lab_master' AND row_key IS NOT NULL
EXCEPT SELECT test_id FROM lab_master;

INSERT INTO rejects
SELECT 'lab_result', test_id, 'test_id', 'test set aside', test_id FROM lab_result SEMI JOIN lost_tests USING (test_id);

DELETE FROM lab_result WHERE test_id IN (FROM lost_tests);
