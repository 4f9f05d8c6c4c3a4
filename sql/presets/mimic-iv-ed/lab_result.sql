-- A result is known at storetime; charttime is when the specimen was taken.
-- De-identification blanked some values to ___ and left their number in valuenum.
-- A result that is no plain number, such as <0.01 or NEG, is often only the first sentence of the comments.
SELECT
    l.specimen_id AS test_id,
    COALESCE(i.label, CAST(l.itemid AS TEXT)) AS item,
    COALESCE(
        NULLIF(l.value, '___'),
        CAST(l.valuenum AS TEXT),
        CASE WHEN length(split_part(l.comments, '. ', 1)) <= 32 THEN rtrim(split_part(l.comments, '. ', 1), '.* ') END,
        l.value
    ) AS value,
    l.valueuom AS unit,
    l.storetime AS resulted_at
FROM labevents l
LEFT JOIN d_labitems i ON i.itemid = l.itemid
WHERE EXISTS (
    SELECT 1 FROM edstays s WHERE s.subject_id = l.subject_id AND l.charttime >= s.intime AND l.charttime < s.outtime
)
