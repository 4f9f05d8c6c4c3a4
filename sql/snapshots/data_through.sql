-- The newest time on any source row that existed at the as-of.
SELECT greatest(
    (SELECT max(greatest(arrived_at, departed_at)) FROM visits),
    (SELECT max(known_at) FROM measurements),
    (SELECT max(known_at) FROM orders),
    (SELECT max(known_at) FROM terms)
)
