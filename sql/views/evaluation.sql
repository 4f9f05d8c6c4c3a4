CREATE VIEW events AS
SELECT * EXCLUDE (filename) FROM files.events;

CREATE VIEW test_scores AS
SELECT * EXCLUDE (filename) FROM files.test_scores;

CREATE VIEW replayed_scores AS
SELECT * EXCLUDE (filename) FROM files.replayed_scores;
