-- A risk file is named for its site and as-of, and a run's folder begins with its as-of. Going by the names
-- spares opening the files of other nights.
CREATE VIEW files.nights AS
SELECT
    file AS filename,
    split_part(parse_filename(file), '.', 1) AS site,
    strptime(split_part(parse_filename(file), '.', 2), '%Y%m%dT%H%M%SZ') AT TIME ZONE 'UTC' AS as_of
FROM glob(in_workspace('risk/risk_scores/*/*.parquet'));

-- A segment of ticks is named likewise, for its first.
CREATE VIEW files.segments AS
SELECT file AS filename, split_part(parse_filename(file), '.', 1) AS site, parse_filename(file) AS name
FROM glob(in_workspace('risk/ticks/*/*.parquet'));

CREATE VIEW files.records AS
SELECT
    record.run_id,
    record.kind,
    CASE WHEN record.kind <> 'train' THEN record.sites[1] END AS site,
    record.as_of,
    record.status,
    record.message,
    record.model_version,
    record.started_at,
    record.finished_at,
    coalesce(list_sum([step.counts.waived FOR step IN record.steps]), 0)::BIGINT AS n_waived
FROM (
    SELECT from_json(content, '{
        "run_id": "VARCHAR", "kind": "VARCHAR", "sites": ["VARCHAR"], "as_of": "TIMESTAMPTZ", "status": "VARCHAR",
        "message": "VARCHAR", "model_version": "VARCHAR", "started_at": "TIMESTAMPTZ", "finished_at": "TIMESTAMPTZ",
        "steps": [{"counts": {"waived": "BIGINT"}}]
    }') AS record
    FROM (SELECT try(decode(content)) AS content FROM read_blob(in_workspace('runs/*/run.json')))
    -- A damaged record must not take the current risks down with it.
    WHERE json_valid(content)
);

-- A record is written before the rename that publishes, and the mark after it. A run can die on either side.
CREATE VIEW runs AS
WITH
    records AS MATERIALIZED (
        SELECT *, run_id IN (SELECT parse_path(file)[-2] FROM glob(in_workspace('runs/*/published.json'))) AS is_marked
        FROM files.records
    ),
    doubtful AS (
        SELECT filename FROM files.nights SEMI JOIN (FROM records WHERE status = 'done' AND NOT is_marked) USING (site, as_of)
    ),
    -- The empty name keeps this list from being empty, which would not narrow the scan.
    unmarked AS (
        SELECT DISTINCT run_id FROM files.risk_scores WHERE filename IN (FROM doubtful UNION ALL SELECT '')
    )
SELECT * EXCLUDE (is_marked) REPLACE (
    CASE
        WHEN status <> 'done' THEN status
        WHEN kind = 'train' THEN 'trained'
        WHEN is_marked OR run_id IN (FROM unmarked) THEN 'published'
        ELSE 'failed'
    END AS status
), false AS is_tick
FROM records
UNION ALL BY NAME
SELECT * EXCLUDE (n_rows, failed_checks, filename), true AS is_tick FROM files.tick_lines;

CREATE VIEW site_status AS
WITH
    every_run AS MATERIALIZED (FROM runs),
    newest AS (
        SELECT site, max(as_of) AS as_of
        FROM (SELECT site, as_of FROM files.nights UNION ALL SELECT site, as_of FROM every_run WHERE is_tick AND status = 'published')
        GROUP BY site
    ),
    -- A backfill of an older night says nothing about the current risks.
    since AS (
        SELECT runs.* FROM every_run AS runs LEFT JOIN newest USING (site)
        WHERE site IS NOT NULL AND runs.as_of >= coalesce(newest.as_of, runs.as_of)
    ),
    -- Filling a gap does not mend the stopped night after it. A mistyped as-of in the future is no such night.
    dated AS (SELECT *, max(as_of) FILTER (as_of <= started_at) OVER (PARTITION BY site) AS last_due FROM since),
    last_runs AS (
        SELECT
            site,
            run_id,
            runs.as_of,
            status,
            message,
            arg_max(n_waived, (NOT is_tick, started_at)) FILTER (status = 'published' AND runs.as_of = newest.as_of)
                OVER (PARTITION BY site) AS n_waived
        FROM dated AS runs LEFT JOIN newest USING (site)
        QUALIFY row_number() OVER (
            PARTITION BY site ORDER BY coalesce(runs.as_of < last_due - INTERVAL 12 HOUR, false), started_at DESC
        ) = 1
    )
SELECT
    site,
    newest.as_of,
    (epoch(now()) - epoch(newest.as_of)) / 3600 AS age_hours,
    run_id AS last_run_id,
    last_runs.as_of AS last_run_as_of,
    status AS last_run_status,
    message AS last_run_message,
    n_waived
FROM newest FULL JOIN last_runs USING (site);

CREATE VIEW gate_results AS
SELECT
    run_id,
    site,
    gate,
    result.check AS check_name,
    result.severity,
    result.passed AS has_passed,
    result.seen,
    result.why,
    result.remedy,
    result.waiver.by AS waived_by,
    result.waiver.reason AS waiver_reason,
    result.waiver.until AS waived_until
FROM (
    SELECT run_id, stored.site, stored.gate, unnest(stored.results) AS result
    FROM (
        SELECT parse_path(filename)[-3] AS run_id, from_json(content, '{"gate": "VARCHAR", "site": "VARCHAR", "results": [{
            "check": "VARCHAR", "severity": "VARCHAR", "passed": "BOOLEAN", "seen": "VARCHAR", "why": "VARCHAR",
            "remedy": "VARCHAR", "waiver": {"by": "VARCHAR", "reason": "VARCHAR", "until": "VARCHAR"}
        }]}') AS stored
        FROM (SELECT filename, try(decode(content)) AS content FROM read_blob(in_workspace('runs/*/gates/*.json')))
        WHERE json_valid(content)
    )
);
