"""Times TPC-H or TPC-DS on each format beside DuckDB, and prints Markdown tables."""

import argparse
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bench import arguments, distant_store, engines, lakes, suites
from bench.engines import Engine
from bench.lakes import Table
from bench.race import Race, Times
from peers import process
from peers.lakelet import Lakelet
from peers.metastore import start_metastore
from peers.trino import start_trino

HEADINGS = "Format|Store|DuckDB|First run|÷|Repeated|÷|Worst query|÷ as Hive|Peak memory, GiB"


def parse_arguments() -> argparse.Namespace:
    parser = arguments.parser("tpch|tpcds", rounds=1)
    add = parser.add_argument
    add("--suite", required=True, help=argparse.SUPPRESS)
    add("--formats", nargs="+", choices=lakes.FORMATS, default=lakes.FORMATS)
    add("--stores", nargs="+", choices=["disk", "minio"], default=["disk", "minio"])
    add("--queries", nargs="+", type=int, help="only those with these numbers")
    add("--repeats", type=int, default=2, help="runs of a query after the first in each process")
    add("--memory-limit", help="Lakelet's, such as 2GiB")
    add("--as-hive", action="store_true", help="also read each format's files as Hive tables")
    add("--trino", action="store_true", help="also time Trino, on the Hive tables on disk")
    add("--details", action="store_true", help="also print the times of each query")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    process.unwind_on_termination()
    sources = suites.tables(options.cache, options.suite, options.scale)
    queries = dict(enumerate(suites.queries(options.suite), 1))
    queries = {number: queries[number] for number in options.queries or queries}
    with tempfile.TemporaryDirectory() as scratch:
        duckdb = engines.duckdb(lakes.in_format(sources, "hive"), Path(scratch) / "answers.duckdb")
        answers = [result.rows for result in duckdb(list(queries.values()))]
    numbered = dict(zip(queries, answers, strict=True))
    race = Race(options.suite, queries, numbered, options.rounds, options.repeats)

    print(f"{options.suite} at scale {options.scale} on {os.cpu_count()} cores.")
    print("Total seconds of Lakelet / DuckDB. The worst query is by the ratio of repeated runs.\n")
    print_row(HEADINGS.split("|"))
    print_row(["---"] * 3 + ["--:"] * 7)
    details: dict[str, Times] = {}
    for store in options.stores:
        for table_format in options.formats:
            tables = lakes.in_format(sources, table_format)
            with contenders(tables, store, options) as (version, each):
                times = race.run(each)
            print_row([table_format, store, version, *summary(times)])
            details |= {f"{name}, {table_format}, {store}": times[name] for name in times}
    print_references(details)
    if options.details:
        print_details(details)


@contextmanager
def contenders(
    tables: list[Table], store: str, options: argparse.Namespace
) -> Iterator[tuple[str, dict[str, Engine]]]:
    """The version of DuckDB, and the engines by name."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=options.cache)))
        port = None
        if store == "minio":
            tables, port = stack.enter_context(distant_store.serve_copies(tables, scratch / "s3"))

        def lakelet(home: str, tables: Sequence[Table]) -> Engine:
            program = Lakelet(options.binary, scratch / home)
            if options.memory_limit:
                program = program.with_variables(LAKELET_ENGINE__MEMORY_LIMIT=options.memory_limit)
            return engines.lakelet(program, tables, port)

        each = {
            "Lakelet": lakelet("own", tables),
            "DuckDB": engines.duckdb(tables, scratch / "views.duckdb", port),
        }
        is_hive = tables[0].format == "hive"
        if options.as_hive and store == "disk" and not is_hive:
            each["As Hive"] = lakelet("as-hive", [it.as_hive() for it in tables])
        if options.suite == "tpch" and float(options.scale) <= 1 and store == "disk" and is_hive:
            each["Plain DataFusion"] = engines.plain_scan(tables)
        if options.trino and store == "disk" and is_hive:
            metastore = stack.enter_context(start_metastore(scratch / "metastore"))
            trino = stack.enter_context(start_trino(scratch / "trino", metastore))
            each["Trino"] = engines.trino(trino, tables)
        yield engines.duckdb_version(tables[0]), each


def summary(times: Mapping[str, Times]) -> list[str]:
    ours, theirs = times["Lakelet"], times["DuckDB"]
    cells = []
    for a, b in [(ours.first, theirs.first), (ours.repeated, theirs.repeated)]:
        total, peers = sum(a.values()), sum(b.values())
        cells += [f"{total:.2f} / {peers:.2f}", f"{total / peers:.2f}"]
    ratio, worst = max((ours.repeated[it] / theirs.repeated[it], it) for it in ours.repeated)
    as_hive = sum(times["As Hive"].repeated.values()) if "As Hive" in times else None
    return [
        *cells,
        f"{ratio:.2f} (Q{worst})",
        f"{sum(ours.repeated.values()) / as_hive:.2f}" if as_hive else "",
        f"{ours.peak_bytes / 2**30:.2f} / {theirs.peak_bytes / 2**30:.2f}",
    ]


def print_references(details: Mapping[str, Times]) -> None:
    """Of the engines that read only the Hive tables on disk."""
    for name in ["Plain DataFusion", "Trino"]:
        if times := details.get(f"{name}, hive, disk"):
            theirs = sum(times.repeated.values())
            ratio = sum(details["Lakelet, hive, disk"].repeated.values()) / theirs
            print(f"\n{name} repeats in {theirs:.2f} s. Lakelet takes {ratio:.2f} times that.")


def print_details(details: Mapping[str, Times]) -> None:
    print("\nMilliseconds of the first run and of the best repeat, and peak MiB.\n")
    print_row(["Query", *details])
    print_row(["--:"] * (1 + len(details)))
    for number in next(iter(details.values())).first:
        runs = (
            (it.first[number], it.repeated[number], it.peaks[number]) for it in details.values()
        )
        cells = (f"{a * 1000:.0f}, {b * 1000:.0f}, {peak / 2**20:.0f}" for a, b, peak in runs)
        print_row([str(number), *cells])


def print_row(cells: Sequence[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
