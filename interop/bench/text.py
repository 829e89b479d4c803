"""Times scans of TPC-H's lineitem as delimited text. This is `cargo xtask bench text`."""

import os
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from bench import arguments, engines, suites
from bench.engines import Engine, Result
from peers import process
from peers.duckdb import connect_duckdb
from peers.lakelet import Lakelet
from peers.rows import Row, assert_same_rows

REPEATS = 3

COLUMNS = {
    **dict.fromkeys(["l_orderkey", "l_partkey", "l_suppkey"], "BIGINT"),
    "l_linenumber": "INT",
    **dict.fromkeys(["l_quantity", "l_extendedprice", "l_discount", "l_tax"], "DECIMAL(15,2)"),
    **dict.fromkeys(["l_returnflag", "l_linestatus"], "VARCHAR"),
    **dict.fromkeys(["l_shipdate", "l_commitdate", "l_receiptdate"], "DATE"),
    **dict.fromkeys(["l_shipinstruct", "l_shipmode", "l_comment"], "VARCHAR"),
}

# Cheap aggregates, so that the time is the scan's.
_TOTALS = ", ".join(
    f"{'max' if kind in ('VARCHAR', 'DATE') else 'sum'}({name}) AS {name}"
    for name, kind in COLUMNS.items()
)
QUERIES = {
    "All 16 columns": f"SELECT count(*) AS n, {_TOTALS} FROM lineitem",
    "3 columns": "SELECT l_returnflag, count(*) AS n, sum(l_extendedprice) AS total FROM lineitem"
    " WHERE l_shipdate < DATE '1998-01-01' GROUP BY l_returnflag",
}


def main() -> None:
    options = arguments.parser("text", scale="1.35").parse_args()

    file = lineitem(options.cache, options.scale)
    by_path = f"SELECT count(*) AS n, sum(l_quantity) AS total FROM {_literal(as_csv(file))}"
    queries = {**QUERIES, "A CSV file by its path": by_path}
    answers = [result.rows for result in duckdb(file, list(queries.values()))]
    with tempfile.TemporaryDirectory() as scratch:
        contenders: list[Engine] = [
            lakelet(options.binary, file, Path(scratch)),
            partial(duckdb, file),
        ]
        # Taking turns spreads any other load on the machine over both engines.
        rounds = [
            [measure(engine, queries, answers) for engine in contenders]
            for _ in range(options.rounds)
        ]

    size = file.stat().st_size / 1e9
    print(f"{size:.2f} GB of text in one file, on {os.cpu_count()} cores. All answers agree.")
    print(f"Seconds: the best of {REPEATS} runs in one process, then the best of the rounds.\n")
    print("| Query | Lakelet | DuckDB | ÷ DuckDB |\n|---|--:|--:|--:|")
    for index, name in enumerate(queries):
        ours, theirs = (min(each[engine][index] for each in rounds) for engine in (0, 1))
        print(f"| {name} | {ours:.3f} | {theirs:.3f} | {ours / theirs:.2f} |")


def lineitem(cache: Path, scale: str) -> Path:
    """The one file in a folder of its own. It is generated on first use."""
    folder = cache / f"lineitem-text-{scale}"
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            generated = Path(scratch) / "lineitem"
            generator = Path(sys.executable).with_name("tpchgen-cli")
            arguments = ["tbl", "-s", scale, "--tables", "lineitem", "--output-dir"]
            process.run([generator, *arguments, generated], cache)
            # One rename, so that an interrupted run leaves no half of the data.
            generated.rename(folder)
    return folder / "lineitem.tbl"


def as_csv(file: Path) -> Path:
    """The same rows with a header, commas, and quotes where they are needed."""
    folder = file.parent.with_name(f"{file.parent.name}-csv")
    if not folder.exists():
        with suites.whole_or_absent(folder) as draft, connect_duckdb() as connection:
            connection.execute(f"COPY (FROM {_scan(file)}) TO {_literal(draft / 'lineitem.csv')}")
    return folder / "lineitem.csv"


def lakelet(binary: Path, file: Path, scratch: Path) -> Engine:
    engine = Lakelet(binary, home=scratch / "home")
    columns = ", ".join(f"{name} {kind}" for name, kind in COLUMNS.items())
    engine.query(
        f"CREATE EXTERNAL TABLE lineitem ({columns})"
        f" ROW FORMAT DELIMITED FIELDS TERMINATED BY '|' LOCATION {_literal(file.parent)}"
    )
    return partial(engines.run_timed, engine)


def duckdb(file: Path, queries: Sequence[str]) -> list[Result]:
    results = []
    with connect_duckdb() as connection:
        connection.execute(f"CREATE VIEW lineitem AS FROM {_scan(file)}")
        for query in queries:
            start = time.perf_counter()
            rows = connection.execute(query).fetchall()
            results.append(Result(time.perf_counter() - start, rows))
    return results


def measure(
    engine: Engine, queries: Mapping[str, str], answers: Sequence[list[Row]]
) -> list[float]:
    """The best time of each query. Fails if any run gives other rows than DuckDB's."""
    best = []
    for query, answer in zip(queries.values(), answers, strict=True):
        runs = engine([query] * REPEATS)
        for run in runs:
            assert_same_rows(run.rows, answer)
        best.append(min(run.seconds for run in runs))
    return best


def _scan(file: Path) -> str:
    """DuckDB is told the columns, and that nothing is quoted, so that it has no more to do."""
    return (
        f"read_csv({_literal(file)}, columns = {COLUMNS},"
        " delim = '|', quote = '', escape = '', header = false, auto_detect = false)"
    )


def _literal(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


if __name__ == "__main__":
    main()
