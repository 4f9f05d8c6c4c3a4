-- Every complaint and diagnosis of the visits in `moments`, whenever it was written.
SELECT DISTINCT snapshot, text
FROM moments
JOIN (
    SELECT visit, unnest([complaint, diagnosis]) AS text FROM visits
    UNION ALL
    SELECT visit, clinical_record FROM orders WHERE order_type = 'diagnosis'
) USING (visit)
WHERE text IS NOT NULL;
