-- What was known of each visit in `moments` at its moment, inclusive. Training and scoring both run this file.
CREATE OR REPLACE TEMP MACRO hours(later, earlier) AS (epoch_us(later) - epoch_us(earlier)) / 3.6e9;
-- Sums differ in their last bits with the order of the rows. Rounding keeps that from reaching a model.
CREATE OR REPLACE TEMP MACRO steady(x) AS round(x, 9)::FLOAT;

-- Each patient's course is joined by time, never visit to visit, so a frequent attender costs no more than their rows.
CREATE OR REPLACE TEMP VIEW snapshot_rows AS
WITH
    attendances AS (
        SELECT patient, arrived_at, count(*) OVER (PARTITION BY patient ORDER BY arrived_at) AS n_so_far FROM visits
    ),
    past AS (
        SELECT
            this.visit,
            coalesce(previous.n_so_far, 0) - coalesce(year_ago.n_so_far, 0) AS visits_past_year,
            hours(this.arrived_at, previous.arrived_at) / 24 AS days_since_visit
        FROM visits AS this
        ASOF LEFT JOIN attendances AS previous
            ON previous.patient = this.patient AND previous.arrived_at < this.arrived_at
        ASOF LEFT JOIN attendances AS year_ago
            ON year_ago.patient = this.patient AND year_ago.arrived_at < this.arrived_at - INTERVAL 365 DAY
    )
SELECT
    snapshot,
    visit_id,
    patient_id,
    arrived_at,
    landmark,
    moment,
    has_event,
    event_at,
    departed_at,
    hours(moment, arrived_at)::FLOAT AS hours_since_arrival,
    landmark = 'departure' AS has_departed,
    age,
    sex,
    CASE WHEN triaged_at <= moment THEN triage_level END::FLOAT AS triage_level,
    visits_past_year::FLOAT AS visits_past_year,
    -- Beyond a year this would only grow with the age of the warehouse.
    CASE WHEN days_since_visit <= 365 THEN days_since_visit END::FLOAT AS days_since_visit,
    EXISTS (
        FROM events
        WHERE events.patient = visits.patient AND events.occurred_at < visits.arrived_at AND events.known_at <= moment
            AND NOT is_death
    ) AS has_past_event
FROM moments
JOIN visits USING (visit)
JOIN past USING (visit);

CREATE OR REPLACE TEMP MACRO known_results(results, from_snapshot, to_snapshot) AS TABLE
SELECT *, hours(taken_at, moment) AS hour
FROM moments
JOIN query_table(results) USING (visit)
WHERE snapshot BETWEEN from_snapshot AND to_snapshot
    AND known_at <= moment AND (replaced_at IS NULL OR replaced_at > moment);

-- The last-lab rule: of the results known, the latest collected. Cleaning leaves one per item and time of collection.
CREATE OR REPLACE TEMP MACRO courses(known) AS TABLE
SELECT
    snapshot,
    item,
    arg_max(number, hour)::FLOAT AS number,
    arg_max_null(bound, CASE WHEN number IS NOT NULL THEN hour END) AS bound,
    arg_max(category, hour) AS category,
    arg_min(number, hour)::FLOAT AS first,
    min(number)::FLOAT AS lowest,
    max(number)::FLOAT AS highest,
    steady(avg(number)) AS mean,
    steady(stddev_samp(number)) AS spread,
    CASE WHEN count(number) > 1 THEN steady(regr_slope(number, hour)) END AS slope,
    steady(avg(CASE WHEN hour >= -6 THEN number END)) AS mean_6h,
    steady(avg(CASE WHEN hour >= -24 THEN number END)) AS mean_24h,
    count(*)::FLOAT AS count,
    (-max(hour))::FLOAT AS hours_since
FROM query_table(known)
GROUP BY snapshot, item;

CREATE OR REPLACE TEMP VIEW snapshot_terms AS
WITH
    illnesses AS (
        SELECT patient, term, known_at, min(arrived_at) AS since
        FROM terms JOIN visits USING (visit)
        WHERE kind IN ('diagnosis', 'history')
        GROUP BY patient, term, known_at
        -- Only a mention that is earlier than all before it, in one of the two times, can matter.
        QUALIFY since < coalesce(min(since) OVER (
            PARTITION BY patient, term ORDER BY known_at ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ), 'infinity')
    )
SELECT snapshot, kind, term FROM moments JOIN terms USING (visit) WHERE known_at <= moment
UNION
SELECT snapshot, 'history', term
FROM moments JOIN visits USING (visit) JOIN illnesses USING (patient)
WHERE since < arrived_at AND known_at <= moment;
