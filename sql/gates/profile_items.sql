-- The items and terms that are common enough to be in the profile. A wording that few patients share might identify one.
CREATE OR REPLACE TEMP TABLE profile_items AS
WITH
    -- One result per visit and item, picked blindly, so that neither long stays nor first values weigh more.
    picked AS (
        SELECT item, patient, min(source_table) AS source_table, arg_min(number, hash(visit, taken_at, number)) AS number
        FROM stay_measurements
        GROUP BY item, visit, patient
    ),
    words AS (
        SELECT item, list(category ORDER BY n DESC, category)[:30] AS categories
        FROM (
            SELECT item, category, count(DISTINCT patient) AS n
            FROM stay_measurements WHERE category NOTNULL GROUP BY ALL HAVING n >= getvariable('fewest_shown')
        )
        GROUP BY item
    )
SELECT
    item,
    if(avg((source_table = 'lab_result')::INTEGER) >= 0.5, 'lab_result', 'emg_observation') AS source_table,
    if(count(number) >= 30, quantile_disc(number, getvariable('levels')), []) AS quantiles,
    coalesce(any_value(categories), []) AS categories
FROM picked
LEFT JOIN words USING (item)
GROUP BY item
HAVING count(*) >= greatest(30, 0.01 * (SELECT count(*) FROM stays))
    AND count(DISTINCT patient) >= getvariable('fewest_shown')
ORDER BY count(*) DESC, item
LIMIT 200;

CREATE OR REPLACE TEMP TABLE profile_terms AS
SELECT kind, term
FROM terms JOIN stays USING (visit)
WHERE kind IN ('complaint', 'diagnosis', 'medication')
GROUP BY kind, term
HAVING count(DISTINCT patient) >= getvariable('fewest_shown')
QUALIFY row_number() OVER (PARTITION BY kind ORDER BY count(*) DESC, term) <= 60
ORDER BY kind, term;
