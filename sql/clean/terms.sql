-- `conditions` and `drugs` hold the terms of each distinct text.
CREATE TABLE terms AS
SELECT visit, kind, term, min(known_at) AS known_at
FROM (
    SELECT visit, CASE WHEN is_denied THEN 'denied' WHEN is_history THEN 'history' ELSE kind END AS kind, term, known_at
    FROM texts JOIN conditions USING (text) WHERE texts.kind <> 'medication'
    UNION ALL
    SELECT visit, kind, term, known_at
    FROM texts JOIN drugs USING (text) WHERE kind = 'medication'
)
GROUP BY ALL;

CREATE TABLE term_spellings AS
SELECT term, bool_or(is_known) AS is_known, count(DISTINCT text) AS n_texts, count(DISTINCT visit) AS n_visits
FROM texts JOIN conditions USING (text)
WHERE kind <> 'medication' AND NOT is_denied
GROUP BY term;
