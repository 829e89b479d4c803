"""Runs queries that hold much under a small memory limit, and prints their peaks of memory."""

import sys
import tempfile
from pathlib import Path

from bench import arguments, measured
from peers.lakelet import Lakelet, parse_rows

UPSERTS = 10


def tables(rows: int) -> list[str]:
    upserts = (
        f"INSERT INTO keyed SELECT a, s FROM t WHERE a % {UPSERTS} IN ({turn}, 0)"
        for turn in range(UPSERTS)
    )
    return [
        f"""CREATE TABLE t AS SELECT value AS a, value % 100000 AS b, value * 7 AS c,
            md5(value::TEXT) AS s FROM range({rows})""",
        "CREATE TABLE keyed (a BIGINT, s STRING, PRIMARY KEY (a)) WITH (format = 'paimon')",
        *upserts,
    ]


def shapes(rows: int) -> dict[str, tuple[str, int]]:
    """Each query, and its answer."""
    wide = rows // 1000
    return {
        "count(DISTINCT text) in 100,000 groups": (
            "SELECT sum(n) FROM (SELECT count(DISTINCT s) AS n, avg(a) AS m FROM t GROUP BY b)"
            " WHERE m >= 0",
            rows,
        ),
        "Two count(DISTINCT)": ("SELECT count(DISTINCT a) + count(DISTINCT s) FROM t", 2 * rows),
        "array_agg in 100 groups": (
            "SELECT sum(cardinality(l)) FROM (SELECT array_agg(s) AS l FROM t GROUP BY a % 100)",
            rows,
        ),
        "sum OVER ()": (
            "SELECT count(s) FROM (SELECT s, a, sum(a) OVER () AS n FROM t) WHERE n > a",
            rows,
        ),
        "ntile in 100,000 partitions": (
            "SELECT count(s) FROM (SELECT s, ntile(4) OVER (PARTITION BY b ORDER BY a) AS n"
            " FROM t) WHERE n > 0",
            rows,
        ),
        "EXCEPT": (
            "SELECT count(*) FROM"
            " (SELECT a, b, c FROM t EXCEPT SELECT a, b, c FROM t WHERE a % 1000 <> 0)",
            rows // 1000,
        ),
        "NOT IN": (
            "SELECT count(*) FROM t WHERE s NOT IN (SELECT s FROM t WHERE a % 1000 <> 0)",
            rows // 1000,
        ),
        "A self-join": ("SELECT count(*) FROM t x JOIN t y ON x.a = y.a AND x.s <= y.s", rows),
        "A large OFFSET": (
            f"SELECT a FROM t ORDER BY c DESC, s LIMIT 1 OFFSET {rows - 5}",
            4,
        ),
        "A merge of Paimon's files": ("SELECT count(s) FROM keyed", rows),
        "Rows of 100 KiB, written and read": (
            f"CREATE TABLE wide AS SELECT repeat(s, 3200) AS s FROM t WHERE a < {wide};"
            " SELECT count(*) FROM wide WHERE length(s) = 102400",
            wide,
        ),
    }


def main() -> None:
    parser = arguments.parser("memory", scale="10")
    parser.add_argument("--memory-limit", default="256MiB", help="such as 1GiB")
    options = parser.parse_args()
    rows = int(float(options.scale) * 1_000_000)
    options.cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.cache) as scratch:
        lakelet = Lakelet(options.binary, Path(scratch)).with_variables(
            LAKELET_ENGINE__MEMORY_LIMIT=options.memory_limit
        )
        print(f"{rows:,} rows, under a limit of {options.memory_limit}.\n")
        print("| Query | Seconds | Peak, MiB |\n|---|--:|--:|")
        writing = measured.run(lakelet.command(*tables(rows)), lakelet.environment())
        print_row("Writing the tables", writing)
        for name, (query, answer) in shapes(rows).items():
            run = measured.run(lakelet.command(query), lakelet.environment())
            if parse_rows(run.stdout.decode()) != [(answer,)]:
                sys.exit(f"{query} does not give {answer}")
            print_row(name, run)


def print_row(name: str, run: measured.Measured) -> None:
    print(f"| {name} | {run.seconds:.1f} | {run.peak_bytes / 2**20:.0f} |", flush=True)


if __name__ == "__main__":
    main()
