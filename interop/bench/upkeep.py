"""Times OPTIMIZE beside delta-rs on one table, and how VACUUM and commits grow with a table."""

import json
import os
import re
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from bench import arguments, measured, suites
from bench.changes import TOTALS, Cost, declaration, link_or_copy
from peers.lakelet import Lakelet

FORMATS = ["iceberg", "delta", "paimon"]
SMALL_FILES, COMMITS = 1_000, 1_000
VACUUMED_FILES = [10_000, 100_000]
ZORDER = ["l_partkey", "l_shipdate"]
DAY = 86_400


def main() -> None:
    parser = arguments.parser("upkeep", rounds=2)
    parser.add_argument("--memory-limit", help="Lakelet's limit, such as 2GiB")
    parser.add_argument("--alone", action="store_true", help="leave out delta-rs")
    parser.add_argument("--parts", default="compact,zorder,vacuum,commits")
    options = parser.parse_args()
    tables = suites.tables(options.cache, "tpch", options.scale)
    (lineitem,) = (it for it in tables if it.name == "lineitem")
    parts = options.parts.split(",")

    with tempfile.TemporaryDirectory(dir=options.cache) as scratch:
        lakelet = Lakelet(options.binary, Path(scratch) / "home")
        if options.memory_limit:
            lakelet = lakelet.with_variables(LAKELET_ENGINE__MEMORY_LIMIT=options.memory_limit)
        print("| Work | Lakelet | delta-rs | ÷ delta-rs |\n|---|--:|--:|--:|")
        if "compact" in parts:
            fill(lakelet, lineitem, SMALL_FILES)
            rewrites = ("OPTIMIZE t", "compact()")
            race(f"Compact {SMALL_FILES:,} files", lakelet, rewrites, options.rounds, options.alone)
        if "zorder" in parts:
            fill(lakelet, lineitem, 1)
            rewrites = (f"OPTIMIZE t ZORDER BY ({', '.join(ZORDER)})", f"z_order({ZORDER})")
            race("Z-order", lakelet, rewrites, options.rounds, options.alone)
        if "vacuum" in parts:
            headings = [f"VACUUM of {count:,} files" for count in VACUUMED_FILES]
            show_growth(headings, lambda it: [vacuum(lakelet, it, n) for n in VACUUMED_FILES])
        if "commits" in parts:
            show_growth(["Commit 10", f"Commit {COMMITS:,}"], lambda it: commits(lakelet, it))


def fill(lakelet: Lakelet, lineitem: Path, files: int) -> None:
    """Makes a Delta table of the line items, with one conversion rather than a commit a file."""
    shutil.rmtree(lakelet.home, ignore_errors=True)
    folder = lakelet.home / "t"
    pieces = f"SELECT *, l_orderkey % {files} AS piece FROM lineitem"
    lakelet.query(
        declaration("lineitem", lineitem),
        f"CREATE TABLE pieces PARTITIONED BY (piece) WITH (location = '{folder}') AS {pieces}",
        "DROP TABLE pieces",
    )
    for file in list(folder.glob("*/*.parquet")):
        file.rename(folder / file.name)
    lakelet.query(declaration("t", folder), "ALTER TABLE t CONVERT TO DELTA")


def race(name: str, lakelet: Lakelet, rewrites: tuple[str, str], rounds: int, alone: bool) -> None:
    """Lakelet's time is its whole process's, and that of delta-rs only its call's."""
    statement, call = rewrites
    totals = lakelet.query(TOTALS.format("t"))
    untouched = lakelet.home.rename(lakelet.home.with_name("untouched"))

    def with_lakelet() -> Cost:
        done = measured.run(lakelet.command(statement), lakelet.environment())
        assert json.loads(done.stdout)["files_added"] > 0
        return Cost(done.seconds, done.peak_bytes)

    def with_delta_rs() -> Cost:
        script = f"""import time, deltalake; start = time.perf_counter()
deltalake.DeltaTable('{lakelet.home / "t"}').optimize.{call}; print(time.perf_counter() - start)"""
        done = measured.run([sys.executable, "-c", script], None)
        return Cost(float(done.stdout), done.peak_bytes)

    def once(engine: Callable[[], Cost]) -> Cost:
        shutil.rmtree(lakelet.home, ignore_errors=True)
        shutil.copytree(untouched, lakelet.home, copy_function=link_or_copy)
        cost = engine()
        assert lakelet.query(TOTALS.format("t")) == totals
        return cost

    ours = min(once(with_lakelet) for _ in range(rounds))
    theirs = None if alone else min(once(with_delta_rs) for _ in range(rounds))
    ratio = f"{ours.seconds / theirs.seconds:.2f}" if theirs else ""
    print(f"| {name} | {ours} | {theirs or ''} | {ratio} |", flush=True)
    shutil.rmtree(untouched)


def show_growth(headings: list[str], measure: Callable[[str], list[float]]) -> None:
    print(f"\n| Format | {' | '.join(headings)} | Ratio |\n|---|--:|--:|--:|")
    for table_format in FORMATS:
        small, large = measure(table_format)
        cells = [table_format, *(f"{it * 1000:,.1f} ms" for it in (small, large))]
        print(f"| {' | '.join(cells)} | {large / small:.1f} |", flush=True)


def vacuum(lakelet: Lakelet, table_format: str, files: int) -> float:
    """A quarter of the files are live, a quarter have expired, and half are orphans."""
    shutil.rmtree(lakelet.home, ignore_errors=True)
    folder = lakelet.home / "t"
    rows = f"SELECT value AS id, value AS p FROM range({files // 4})"
    options = f"format = '{table_format}', location = '{folder}'"
    lakelet.query(
        f"CREATE TABLE t PARTITIONED BY (p) WITH ({options}) AS {rows}",
        f"INSERT OVERWRITE t {rows}",
    )
    for file in list(folder.rglob("data_*.parquet")):
        orphan = file.with_name(f"orphan_{file.name}")
        shutil.copy(file, orphan)
        os.utime(orphan, (time.time() - 2 * DAY,) * 2)
    os.sync()
    statement = "VACUUM t RETAIN 0 HOURS FORCE"
    done = measured.run(lakelet.command(statement), lakelet.environment())
    assert len(list(folder.rglob("*data_*.parquet"))) == files // 4
    return done.seconds


def commits(lakelet: Lakelet, table_format: str) -> list[float]:
    """The medians of the eleven commits around the tenth and around the last, in one process."""
    shutil.rmtree(lakelet.home, ignore_errors=True)
    lakelet.query(f"CREATE TABLE t (id INT) WITH (format = '{table_format}')")
    timed = Lakelet(lakelet.binary, lakelet.home, ("--timing",))
    done = timed.run(*(f"INSERT INTO t VALUES ({it})" for it in range(COMMITS + 5)))
    seconds = [float(it) for it in re.findall(r"time: ([\d.]+) s", done.stderr)]
    assert lakelet.query("SELECT count(*) FROM t") == [(len(seconds),)]
    return [statistics.median(seconds[middle - 6 : middle + 5]) for middle in (10, COMMITS)]


if __name__ == "__main__":
    main()
