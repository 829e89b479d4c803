"""Queries for views. One query holds many expressions, since each view costs an engine a second."""


def each_row(*lists: str) -> str:
    """A query of `t` with a column for each expression. A `;` or a line break ends one."""
    expressions = [part.strip() for part in ";".join(lists).replace("\n", ";").split(";")]
    columns = [f"{text} AS c{number}" for number, text in enumerate(filter(None, expressions))]
    return "SELECT id,\n" + ",\n".join(columns) + "\nFROM t"


NUMBERS = """
    i / j; i % j; i + big; -i * 2; i * 1.5; i / 3.0; x / j; f * i; f + x; x % 2; 1e2 * i
    d + 1; d - wide; d * d; d / 3; d / j; 1 / d; d % 3; d * x; wide / 7; d * 0.075; big / d
    d > 2; d = 2.5; x = 0; f > 0.1; i < d; wide > big; i BETWEEN -7 AND 0.5; i NOT IN (7, 1)
    i IN (0, NULL); x IN (0, -2.5); i IS DISTINCT FROM 7 AND id > 1
    CAST(x AS INTEGER); CAST(d AS INTEGER); CAST(f AS BIGINT); CAST(x AS DECIMAL(10,2))
    CAST(d AS DECIMAL(10,1)); CAST(d AS DOUBLE); CAST(n AS INTEGER); CAST(n AS DOUBLE)
    CAST(n AS DECIMAL(5,1)); CAST(b AS INTEGER); CAST(i AS BOOLEAN); CAST(i AS VARCHAR(20))
    abs(i); abs(d); round(x); round(x, 2); round(d); round(d, 1); floor(x); ceil(x); floor(d)
    ceil(d); sqrt(x); ln(x); log10(i); exp(j); power(i, 2)
    coalesce(i, d, 0); coalesce(x, 0); nullif(i, 7); greatest(i, j, 1); least(d, 1)
    CASE WHEN i > 0 THEN 1 WHEN i < 0 THEN 2.5 END; CASE i WHEN 7 THEN 'a' ELSE s END; if(b, i, big)
"""

TEXT = r"""
    upper(s); lower(s); length(s); trim(s); ltrim(s); rtrim(s); reverse(s); s || '!'
    concat(s, '-', n); concat_ws('-', s, n); substr(s, 2); substr(s, 0, 2); substr(s, -3, 2)
    substr(s, -9, 5); substr(s, i, j); lpad(s, 4, 'xy'); rpad(n, 4, '0'); replace(s, ',', '+')
    s LIKE 'S%'; s NOT LIKE '%a_b%'; s LIKE '%\_%'; s LIKE '%\\%'; s < 'T'; split(s, ',')
    regexp_replace(s, '[0-9]+', '#'); regexp_extract(s, '([a-z])([0-9]+)', 2)
"""

TIMES = """
    year(dt); quarter(dt); month(ts); day(ts); hour(ts); minute(ts); second(ts)
    EXTRACT(YEAR FROM ts); CAST(ts AS DATE); CAST(dt AS TIMESTAMP); CAST(day AS DATE)
    dt + INTERVAL '1' MONTH; dt - INTERVAL '1' DAY; ts + INTERVAL '2' HOUR; dt < ts
    dt >= DATE '2026-01-31'; ts > TIMESTAMP '2026-01-31 23:59:59.999'
    ts < current_timestamp + INTERVAL '99' YEAR; a[1]; m['a']; r.k; r.v
"""

HIVE_AND_SPARK = r"""
    "double"; 'it\'s\t\u00e9'; i DIV j; 10L + i; 1.5BD * i; i <=> NULL; n = 12; n > 1.5; n + 1
    nvl(i, 0); instr(s, 'a'); locate('a', s); md5(s); s RLIKE '^\\w+$'; concat(s, i); log(x)
    dt = '2026-01-31'; dt BETWEEN '2024-01-01' AND '2026-02-01'; dt IN ('2026-01-31', '2020-01-01')
    ts > '2026-01-01 00:00:00'; CAST(ts AS STRING); CAST(dt AS STRING); to_date(ts); year(day)
    date_add(dt, 1); date_sub(day, j); datediff(dt, '2026-01-01'); last_day(dt); trunc(dt, 'MM')
    weekofyear(dt); dayofweek(dt); date_format(ts, 'yyyy/MM/dd HH:mm:ss'); unix_timestamp(dt)
    from_unixtime(big); a[0]; size(a); array_contains(a, 2); m['b']; array(i, j); split(s, ',')[0]
"""

FORGIVING = """
    j / i; j % i; d / i; 1 / x; a[2]; i * 1000000000; CAST(s AS INT); CAST(s AS DOUBLE)
    CAST('1.9' AS INT); CAST(s AS DATE); CAST(d AS DECIMAL(3,1)); coalesce(i, 'none')
"""

SPARK = """
    wide * wide; wide * d; f / 3; f * d; CAST(d AS STRING); CAST(b AS STRING)
    try_cast(s AS INT); try_cast('1.9' AS INT); try_cast(big AS INT); n IN (12, 7); dt + 1
    add_months(dt, 1); date_trunc('WEEK', ts); dayofyear(dt); element_at(a, -1); element_at(m, 'b')
    left(s, 2); right(s, 2); split_part(s, ',', 2); trim(BOTH 'x' FROM s); nvl2(i, 'a', 'b')
    s LIKE '%!%_' ESCAPE '!'; mod(i, j); unix_timestamp(ts)
"""

TRINO = r"""
    "i" + 1; 'it''s é'; j / x; f * d; CAST(d AS VARCHAR); CAST(b AS VARCHAR); CAST(s AS VARCHAR(3))
    CAST(ts AS TIMESTAMP); CAST(day AS TIMESTAMP); TRY_CAST(s AS INTEGER); TRY_CAST(big AS INTEGER)
    if(b, 1); strpos(s, 'a'); position('a' IN s); starts_with(s, 'S'); split_part(s, ',', 2)
    s LIKE '%!%_' ESCAPE '!'; regexp_like(s, '\d{2}'); regexp_extract(s, '[a-z]\d'); mod(i, j)
    date(ts); day_of_week(dt); week(dt); day_of_year(dt); last_day_of_month(dt)
    date_trunc('month', dt); date_trunc('week', ts); date_add('month', j, dt)
    date_add('hour', -1, ts); date_add('year', -1, ts); date_trunc('quarter', dt)
    date_diff('day', dt, DATE '2026-01-01'); date_diff('hour', ts, TIMESTAMP '2026-01-01 00:00:00')
    date_format(ts, '%Y-%m-%d %H:%i:%s'); format_datetime(ts, 'yyyyMMdd')
    cardinality(a); element_at(a, 3); element_at(a, -1); element_at(m, 'b'); contains(a, 2)
    ARRAY[i, j]; round(f, 1); CAST(f AS DECIMAL(10,3)); DECIMAL '1.50' * i; REAL '1.5' * i; wide % 7
"""

RELATIONS = {
    "aggregates": """
        SELECT i, count(*) AS n, count(DISTINCT j) AS kinds, sum(j) AS sj, sum(big) AS sb,
            sum(d) AS sd, sum(CAST(d AS INTEGER)) AS whole, sum(f) AS sf, avg(j) AS aj,
            avg(d) AS ad, sum(d) / count(*) AS mean, min(s) AS first, max(dt) AS last,
            stddev(j) AS spread, variance(x) AS v, count(*) FILTER (WHERE b) AS yes
        FROM t GROUP BY ROLLUP (i) HAVING count(*) > 0""",
    "windows": """
        SELECT id, row_number() OVER (ORDER BY i, id) AS up, rank() OVER (ORDER BY i DESC) AS down,
            dense_rank() OVER (PARTITION BY b ORDER BY j NULLS LAST) - 2 AS dense,
            ntile(2) OVER (ORDER BY id) AS half, sum(d) OVER (ORDER BY i) AS running,
            avg(d) OVER (ORDER BY id ROWS BETWEEN 1 PRECEDING AND CURRENT ROW) AS moving,
            lag(i, 1, 0) OVER (ORDER BY id) AS previous, lead(s) OVER (ORDER BY id) AS next,
            last_value(j) OVER (ORDER BY id) AS latest, count(*) OVER () AS n
        FROM t""",
    "joins": """
        WITH labels AS (SELECT id, max(label) AS label, max(i) / 2 AS half FROM u GROUP BY 1)
        SELECT t.id, l.label, l.half, o.y > 1 AS above, o.y = o.y AS same, t.r.v,
            (SELECT max(i) FROM u) / 2 AS scalar
        FROM t LEFT JOIN labels l ON t.id = l.id FULL JOIN u o ON o.id = t.id AND o.i IS NULL
        WHERE t.big IN (SELECT i FROM u) OR NOT EXISTS (SELECT 1 FROM u WHERE u.id = t.j)""",
    "unions": """
        SELECT v / 2 AS half, w FROM (
            SELECT i AS v, s AS w FROM t UNION ALL SELECT d, n FROM t UNION SELECT 1, NULL
            EXCEPT SELECT * FROM (VALUES (0, ''), (2.5, '007')) AS gone (v, w)
        ) AS numbers ORDER BY 1 DESC, 2 LIMIT 7""",
}
