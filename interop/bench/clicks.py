"""A month of click events, in the order of time. The same scale always gives the same rows."""

from pathlib import Path

from bench.suites import whole_or_absent
from peers.duckdb import connect_duckdb

ROWS_PER_FILE = 1_000_000
FILES = 10

_MACROS = """
CREATE MACRO fraction(seed, salt) AS hash(seed * 64 + salt) % 1000000007 / 1000000007;
-- One of so many, the first far more often than the last.
CREATE MACRO skewed(seed, salt, count) AS floor(pow(count + 1, fraction(seed, salt)))::BIGINT;
CREATE MACRO pick(choices, seed, salt) AS choices[skewed(seed, salt, len(choices))];
CREATE MACRO word(seed) AS ['canoe', 'paddle', 'river', 'tent', 'lake', 'map', 'boot', 'stove',
    'rope', 'lamp', 'trail', 'jacket', 'compass', 'kettle', 'knife', 'hammock', 'filter'
    ][1 + (hash(seed) % 17)::INT];
"""

_EVENTS = """
SELECT
    n AS event_id,
    ts,
    ts::DATE AS day,
    (hash(person) >> 1)::BIGINT AS user_id,
    (hash(person * 4096 + n // 20000) >> 24)::BIGINT AS session_id,
    (hash(person + 7) % 2000000000)::INT AS ip,
    pick(['US', 'DE', 'GB', 'FR', 'IN', 'BR', 'JP', 'CA', 'ES', 'IT', 'NL', 'SE', 'PL', 'MX', 'AU',
          'KR', 'NO', 'CH', 'AR', 'ZA'], person, 2) AS country,
    skewed(person, 3, 5000)::INT AS region_id,
    pick(['desktop', 'phone', 'tablet', 'television'], person, 4) AS device,
    if(fraction(person, 5) < 0.85, '', 'Model ' || skewed(person, 6, 150)) AS model,
    pick(['view', 'scroll', 'click', 'search', 'add_to_cart', 'purchase'], n, 7) AS kind,
    'https://' || word(page % 40) || '.example.com/' || word(page // 3) || '/' || page AS url,
    word(page) || ' and ' || word(page + 1) || ', page ' || page % 50000 AS title,
    CASE WHEN fraction(n, 8) < 0.6 THEN '' ELSE
        'https://www.' || word(source % 900) || source % 900 || '.example.org/?from=' || source
    END AS referrer,
    CASE WHEN fraction(n, 9) < 0.88 THEN '' ELSE
        word(phrase) || ' ' || word(phrase + 99) || ' ' || phrase
    END AS search_phrase,
    CASE WHEN fraction(n, 10) < 0.95 THEN 0 ELSE skewed(n, 11, 30) END::SMALLINT AS campaign,
    if(fraction(n, 12) < 0.97, 200, pick([404, 500, 301], n, 13))::SMALLINT AS status,
    (fraction(n, 14) * skewed(n, 15, 600000))::INT AS duration_ms,
    CASE WHEN fraction(n, 16) < 0.03 THEN skewed(n, 17, 90000) / 100 END::DECIMAL(10, 2) AS revenue,
    fraction(n, 18) AS score,
    fraction(person, 19) < 0.1 AS is_bot,
    '{"trace":"' || md5(n::VARCHAR) || '","variant":' || n % 7 || '}' AS payload
FROM (
    SELECT
        range AS n,
        TIMESTAMP '2026-03-01' + to_microseconds(n * (2592000000000 // $rows)) AS ts,
        floor(pow(fraction(n, 1), 3) * $rows / 10)::BIGINT AS person,
        skewed(n, 20, 2000000) AS page,
        skewed(n, 21, 1000000) AS source,
        skewed(n, 22, 500000) AS phrase
    FROM range($start, $end)
)
"""


def table(cache: Path, scale: str) -> Path:
    """A folder of Parquet files, ten million rows at scale 1. It is generated on first use."""
    folder = cache / f"clicks-{scale}" / "events"
    if not folder.exists():
        rows = round(ROWS_PER_FILE * float(scale))
        with whole_or_absent(folder) as draft, connect_duckdb() as connection:
            connection.execute(_MACROS)
            for number in range(FILES):
                bounds = {"rows": FILES * rows, "start": number * rows, "end": (number + 1) * rows}
                events = connection.sql(_EVENTS, params=bounds)
                events.write_parquet(str(draft / f"{number}.parquet"))
    return folder
