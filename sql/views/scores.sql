CREATE VIEW risk_scores AS
FROM read_parquet(in_workspace('risk/risk_scores/*/*.parquet'), hive_partitioning = true, hive_types = {score_date: DATE});

-- Every run keeps its scores; only those of the runs that stand published are shown.
CREATE VIEW model_scores AS
FROM read_parquet(in_workspace('runs/*/model_scores.parquet'), hive_partitioning = false)
WHERE run_id IN (SELECT run_id FROM risk_scores);
