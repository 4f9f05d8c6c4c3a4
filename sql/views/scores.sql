-- A night stands in place of a tick of its as-of.
CREATE VIEW risk_scores AS
SELECT * EXCLUDE (filename) FROM files.risk_scores
UNION ALL
SELECT * EXCLUDE (filename) FROM files.tick_scores ANTI JOIN files.nights USING (site, as_of);

-- The rows decide which tick is the newest, since a tick may be published while this is read. So may a new segment.
CREATE VIEW files.current_scores AS
WITH
    latest AS MATERIALIZED (
        FROM files.tick_scores
        WHERE filename IN (SELECT unnest(arg_max(filename, name, 2)) FROM files.segments GROUP BY site UNION ALL SELECT '')
    ),
    last_nights AS MATERIALIZED (SELECT site, max(as_of) AS as_of, arg_max(filename, as_of) AS filename FROM files.nights GROUP BY site),
    newest AS MATERIALIZED (
        SELECT site, max(as_of) AS as_of FROM (
            SELECT site, as_of FROM latest
            UNION ALL SELECT site, as_of FROM last_nights
            UNION ALL SELECT site, as_of FROM files.tick_lines WHERE status = 'published' AND n_rows = 0
        ) GROUP BY site
    )
FROM (FROM files.risk_scores WHERE filename IN (SELECT filename FROM last_nights UNION ALL SELECT '')) SEMI JOIN newest USING (site, as_of)
UNION ALL
FROM latest SEMI JOIN newest USING (site, as_of) ANTI JOIN last_nights USING (site, as_of);

CREATE VIEW current_risks AS
SELECT scores.* EXCLUDE (filename), age_hours, last_run_status, last_run_id, n_waived, patients.* EXCLUDE (run_id, visit_id)
FROM files.current_scores AS scores
LEFT JOIN site_status USING (site)
LEFT JOIN files.patients USING (run_id, visit_id);

CREATE VIEW alerts AS
FROM files.alerts;

CREATE VIEW visit_history AS
SELECT
    site,
    visit_id,
    as_of,
    status,
    scored_at,
    risk,
    risk - lag(risk) OVER (PARTITION BY site, visit_id ORDER BY as_of) AS risk_change,
    risk_band,
    reason_1,
    model_version,
    red_flag,
    data_warning
FROM risk_scores;

-- Only three of a visit's rows of a day matter: its last, its highest at `high` or above, and one with a red flag.
CREATE VIEW daily_summary AS
WITH
    visits AS (
        SELECT
            site,
            score_date,
            visit_id,
            arg_max({'status': status, 'band': risk_band, 'risk': risk}, 2 * epoch_us(as_of) + is_night::INTEGER) AS last,
            -- An alert must not vanish behind its event, or behind a recovery.
            max(risk_band) FILTER (risk_band IN ('high', 'very_high')) AS alert_band,
            max(risk) FILTER (risk_band IN ('high', 'very_high')) AS alert_risk,
            count(red_flag) > 0 AS has_red_flag
        FROM (
            SELECT site, score_date, visit_id, as_of, status, risk, risk_band, red_flag, true AS is_night FROM files.risk_scores
            UNION ALL SELECT * EXCLUDE (filename), false FROM files.tick_days
        )
        GROUP BY site, score_date, visit_id
    ),
    opened AS (SELECT site, opened_on AS score_date, visit_id, count(*) AS n_opened FROM alerts GROUP BY ALL)
SELECT
    site,
    score_date,
    coalesce(alert_band, last.band) AS risk_band,
    count(*) AS n_visits,
    count(*) FILTER (last.status = 'in_department') AS n_in_department,
    count(*) FILTER (last.status = 'event_recorded') AS n_event_recorded,
    avg(coalesce(alert_risk, last.risk)) AS mean_risk,
    sum(coalesce(alert_risk, last.risk)) AS expected_events,
    count(*) FILTER (last.status = 'unscored') AS n_unscored,
    count(*) FILTER (has_red_flag) AS n_red_flags,
    coalesce(sum(n_opened), 0)::BIGINT AS n_alerts_opened
FROM visits
LEFT JOIN opened USING (site, score_date, visit_id)
GROUP BY ALL;

CREATE VIEW outcomes AS
SELECT * EXCLUDE (filename) FROM files.outcomes;

-- Every run keeps its scores; only those of the runs that stand published are shown.
CREATE VIEW model_scores AS
SELECT * EXCLUDE (filename) FROM files.model_scores WHERE run_id IN (SELECT run_id FROM files.risk_scores);

CREATE VIEW shadow_scores AS
SELECT * EXCLUDE (filename) FROM files.shadow_scores WHERE run_id IN (SELECT run_id FROM files.risk_scores);

-- A record's files are matched by their names, so that those of other nights and of replaced runs are not opened.
CREATE VIEW contributions AS
WITH
    scores AS (
        SELECT site, as_of, visit_id, model, model_version, run_id, score_date, parse_dirpath(file) AS folder
        FROM files.risk_scores JOIN glob(in_workspace('runs/*/contributions.parquet')) ON run_id = parse_path(file)[-2]
    ),
    numbered AS (
        SELECT scores.*, snapshot FROM files.snapshots JOIN scores
            ON filename = folder || '/snapshots/rows.parquet' AND snapshots.visit_id = scores.visit_id
    )
SELECT site, as_of, visit_id, subject, description, contribution, model, model_version, run_id, score_date
FROM files.contributions AS parts JOIN numbered
    ON filename = folder || '/contributions.parquet' AND parts.snapshot = numbered.snapshot;
