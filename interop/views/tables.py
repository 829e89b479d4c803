"""Rows on which the engines' dialects part: signs, halves, zeros, NULLs, odd text."""

STATEMENTS = [
    """CREATE TABLE t (
        id INT, i INT, j INT, big BIGINT, x DOUBLE, f FLOAT, d DECIMAL(10,2), wide DECIMAL(38,18),
        s STRING, n STRING, day STRING, dt DATE, ts TIMESTAMP, b BOOLEAN,
        a ARRAY<INT>, m MAP<STRING,INT>, r STRUCT<k:INT,v:STRING>
    ) STORED AS PARQUET""",
    r"""INSERT INTO t VALUES
        (1, 7, 2, 5000000000, 1.005, 1.5, 10.25, 1.123456789012345678, 'Straße', '12', '2026-01-31',
         DATE '2026-01-31', TIMESTAMP '2026-01-31 23:59:59.9996', true,
         array(1, 2, 3), map('a', 1), named_struct('k', 1, 'v', 'one')),
        (2, -7, 2, -3, -2.5, -0.5, -0.05, -98765.5, ' a_b\\c%\t', '-7', '2024-2-29',
         DATE '2024-02-29', TIMESTAMP '1969-12-31 00:00:00.5', false,
         array(4, NULL), map('a', NULL, 'b', 2), named_struct('k', NULL, 'v', 'two')),
        (3, 0, 3, 1, -0.0d, 2.5, 2.50, 0, '', '007', '1999-12-31',
         DATE '1999-12-31', TIMESTAMP '2000-01-02 03:04:05', true,
         array(0, 9), map('a', 3), named_struct('k', 3, 'v', NULL)),
        (4, 7, -3, 9, 1234.5, 0.1, 99999999.99, 3, 'x1,y22,,日本', '0', '2026-03-01',
         DATE '2026-03-01', TIMESTAMP '2026-03-01 12:00:00', NULL,
         array(7, 7), map('a', 4), named_struct('k', 4, 'v', 'four')),
        (5, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
         NULL, NULL, NULL, NULL, NULL, NULL)""",
    "CREATE TABLE u (id INT, i INT, label STRING, y DOUBLE) STORED AS PARQUET",
    """INSERT INTO u VALUES
        (1, 7, 'one', 0), (1, NULL, 'uno', double('NaN')), (3, 1, 'three', 2),
        (9, 2, NULL, NULL)""",
]
