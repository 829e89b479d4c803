-- Count of all
SELECT count(*) FROM events;

-- Filtered count
SELECT count(*) FROM events WHERE campaign <> 0;

-- Count by two filters
SELECT count(*) FROM events WHERE country = 'DE' AND status = 404;

-- Totals
SELECT sum(duration_ms), count(revenue), avg(score) FROM events;

-- Extremes
SELECT min(day), max(day), max(duration_ms) FROM events;

-- Look-up by a sorted key
SELECT user_id, url, payload FROM events WHERE event_id = 777777;

-- Look-up by a scattered key
SELECT count(*), max(url) FROM events WHERE user_id = 6470267165091485821;

-- One day of many
SELECT kind, count(*) FROM events WHERE day = DATE '2026-03-17' GROUP BY kind ORDER BY kind;

-- One hour
SELECT count(*), sum(revenue) FROM events WHERE ts >= TIMESTAMP '2026-03-09 10:00:00'
AND ts < TIMESTAMP '2026-03-09 11:00:00';

-- Text search
SELECT count(*) FROM events WHERE url LIKE '%hammock%77%';

-- Search in long text
SELECT count(*) FROM events WHERE payload LIKE '%abcd%';

-- Distinct numbers
SELECT count(DISTINCT user_id) FROM events;

-- Distinct mostly empty text
SELECT count(DISTINCT search_phrase) FROM events;

-- Distinct few texts
SELECT count(DISTINCT country), count(DISTINCT device) FROM events;

-- Distinct in groups
SELECT region_id, count(DISTINCT user_id) AS n FROM events GROUP BY region_id ORDER BY n DESC, region_id LIMIT
10;

-- Distinct beside totals
SELECT country, count(*), sum(campaign), count(DISTINCT user_id) FROM events GROUP BY country ORDER BY country;

-- Distinct in filtered groups
SELECT model, count(DISTINCT user_id) AS n FROM events WHERE model <> '' GROUP BY model ORDER BY n DESC, model
LIMIT 10;

-- Few texts
SELECT country, device, count(*), avg(duration_ms) FROM events GROUP BY country, device ORDER BY country,
device;

-- Mostly empty text
SELECT search_phrase, count(*) AS n FROM events GROUP BY search_phrase ORDER BY n DESC, search_phrase LIMIT 10;

-- Filtered text
SELECT campaign, search_phrase, count(*) AS n FROM events WHERE search_phrase <> '' GROUP BY campaign,
search_phrase ORDER BY n DESC, campaign, search_phrase LIMIT 10;

-- Many numbers
SELECT user_id, count(*) AS n FROM events GROUP BY user_id ORDER BY n DESC, user_id LIMIT 10;

-- Number and text
SELECT user_id, search_phrase, count(*) AS n FROM events GROUP BY user_id, search_phrase ORDER BY n DESC,
user_id, search_phrase LIMIT 10;

-- Nearly unique keys
SELECT session_id, ip, count(*) AS n, sum(duration_ms) FROM events GROUP BY session_id, ip ORDER BY n DESC,
session_id, ip LIMIT 10;

-- Long text
SELECT url, count(*) AS n FROM events GROUP BY url ORDER BY n DESC, url LIMIT 10;

-- Least text in groups
SELECT search_phrase, min(url), count(*) AS n FROM events WHERE title LIKE '%canoe%' AND search_phrase <> ''
GROUP BY search_phrase ORDER BY n DESC, search_phrase LIMIT 10;

-- Lengths
SELECT region_id, avg(length(url)), count(*) AS n FROM events GROUP BY region_id HAVING count(*) > 10000 ORDER
BY region_id;

-- Hours
SELECT date_trunc('hour', ts) AS started, count(*), sum(revenue) FROM events GROUP BY 1 ORDER BY 1;

-- Host by a pattern
SELECT regexp_extract(referrer, '^https://www[.]([^/]+)/', 1) AS host, count(*) AS n FROM events WHERE
referrer <> '' GROUP BY 1 ORDER BY n DESC, host LIMIT 10;

-- Conditional totals
SELECT day, sum(CASE WHEN kind = 'purchase' THEN 1 ELSE 0 END), count(*) FILTER (WHERE status >= 400) FROM
events WHERE NOT is_bot GROUP BY day ORDER BY day;

-- Median
SELECT device, median(score) FROM events GROUP BY device ORDER BY device;

-- Rollup
SELECT country, kind, count(*) FROM events GROUP BY ROLLUP (country, kind) ORDER BY country NULLS LAST, kind
NULLS LAST;

-- Top ten, wide
SELECT url, title, payload, score FROM events ORDER BY score DESC, event_id LIMIT 10;

-- Top ten of all columns
SELECT * FROM events ORDER BY duration_ms DESC, event_id LIMIT 10;

-- Latest ten
SELECT * FROM events ORDER BY ts DESC LIMIT 10;

-- First ten that match
SELECT * FROM events WHERE url LIKE '%kettle%' AND status = 500 ORDER BY ts LIMIT 10;

-- Top ten by text
SELECT search_phrase FROM events WHERE search_phrase <> '' ORDER BY search_phrase LIMIT 10;

-- Large offset
SELECT event_id, duration_ms FROM events ORDER BY duration_ms DESC, event_id LIMIT 10 OFFSET 1000000;

-- Large offset, wide
SELECT event_id, url, title FROM events ORDER BY score, event_id LIMIT 20 OFFSET 200000;

-- Offset among groups
SELECT title, count(*) AS n FROM events GROUP BY title ORDER BY n DESC, title LIMIT 10 OFFSET 10000;

-- Latest row per key
SELECT count(*), sum(duration_ms) FROM (SELECT duration_ms, row_number() OVER (PARTITION BY user_id ORDER BY
ts DESC) AS n FROM events) AS ranked WHERE n = 1;

-- Top three per key
SELECT region_id, event_id FROM (SELECT region_id, event_id, row_number() OVER (PARTITION BY region_id ORDER
BY score DESC, event_id) AS n FROM events) AS ranked WHERE n <= 3 ORDER BY region_id, event_id LIMIT 100;

-- Lag
SELECT count(*) FROM (SELECT kind, lag(kind) OVER (PARTITION BY user_id ORDER BY ts) AS previous FROM events)
AS steps WHERE kind = 'purchase' AND previous = 'add_to_cart';

-- Sum over a partition
SELECT count(*) FROM (SELECT duration_ms, sum(duration_ms) OVER (PARTITION BY user_id) AS total FROM events)
AS shares WHERE 2 * duration_ms > total;

-- Running total
SELECT max(total) FROM (SELECT sum(duration_ms) OVER (PARTITION BY country ORDER BY ts) AS total FROM events)
AS running;

-- Moving average
SELECT max(mean) FROM (SELECT avg(duration_ms) OVER (PARTITION BY region_id ORDER BY ts ROWS 6 PRECEDING) AS
mean FROM events) AS moving;

-- Buyers' views
SELECT count(*) FROM events WHERE kind = 'view' AND user_id IN (SELECT user_id FROM events WHERE revenue >
500);

-- First day's cohort
SELECT e.day, count(DISTINCT e.user_id) FROM events e JOIN (SELECT user_id FROM events GROUP BY user_id HAVING
min(day) = DATE '2026-03-01') AS cohort ON e.user_id = cohort.user_id GROUP BY e.day ORDER BY e.day;
