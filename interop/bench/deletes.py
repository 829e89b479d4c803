"""Times TPC-H on tables whose line items are all there, and on the same with 5% deleted."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from bench import arguments, engines, lakes, suites
from bench.lakes import Table
from bench.race import Race
from peers import process
from peers.duckdb import connect_duckdb
from peers.lakelet import Lakelet
from peers.rows import Row
from peers.sail import Sail

# It falls on rows all over each file, which is the dearest way to delete them.
DOOMED = "l_partkey % 20 = 0"
BY_POSITION = {
    "iceberg": "'format-version' = '3', 'write.delete.mode' = 'merge-on-read'",
    "delta": "'delta.enableDeletionVectors' = 'true'",
}


def main() -> None:
    options = arguments.parser("deletes", rounds=1).parse_args()
    process.unwind_on_termination()
    sources = suites.tables(options.cache, "tpch", options.scale)
    numbered = enumerate(suites.queries("tpch"), 1)
    queries = {number: query for number, query in numbered if "lineitem" in query}
    races = [
        Race("tpch", queries, answers(sources, queries, kept), options.rounds, repeats=2)
        for kept in ["true", f"NOT ({DOOMED})"]
    ]

    print("Seconds of the best repeats, for the queries that read `lineitem`.\n")
    print("| Format | None deleted | 5% deleted | ÷ | Worst query |\n|---|--:|--:|--:|--:|")
    for table_format in BY_POSITION:
        others = [it for it in lakes.in_format(sources, table_format) if it.name != "lineitem"]
        times = []
        for lineitem, race in zip(line_items(sources, table_format), races, strict=True):
            with tempfile.TemporaryDirectory() as home:
                lakelet = engines.lakelet(Lakelet(options.binary, Path(home)), [*others, lineitem])
                times.append(race.run({"Lakelet": lakelet})["Lakelet"].repeated)
        whole, thinned = (sum(each.values()) for each in times)
        ratio, worst = max((times[1][it] / times[0][it], it) for it in queries)
        cells = f"{whole:.2f} | {thinned:.2f} | {thinned / whole:.2f} | {ratio:.2f} (Q{worst})"
        print(f"| {table_format} | {cells} |")


def answers(sources: list[Path], queries: dict[int, str], kept: str) -> dict[int, list[Row]]:
    """From the plain files: DuckDB 1.5.5 leaves the wrong rows out of the Iceberg table."""
    with connect_duckdb() as duckdb:
        for source in sources:
            rows = duckdb.read_parquet(f"{source}/*.parquet")
            rows.filter(kept if source.name == "lineitem" else "true").create_view(source.name)
        return {number: duckdb.execute(query).fetchall() for number, query in queries.items()}


def line_items(sources: list[Path], table_format: str) -> list[Table]:
    """Two tables that Sail wrote alike. It then gave the second deletion vectors."""
    (source,) = (it for it in sources if it.name == "lineitem")
    folder = source.parent.with_name(f"{source.parent.name}-{table_format}-deletes")
    whole = Table(table_format, folder / "whole", "lineitem")
    thinned = replace(whole, folder=folder / "thinned")
    if not (folder / "complete").exists():
        shutil.rmtree(folder, ignore_errors=True)
        create = f"""CREATE TABLE t USING {table_format} LOCATION '{{}}'
                     TBLPROPERTIES ({BY_POSITION[table_format]})
                     AS SELECT * FROM parquet.`{source}`"""
        Sail().query(create.format(whole.folder.as_uri()))
        Sail().query(create.format(thinned.folder.as_uri()), f"DELETE FROM t WHERE {DOOMED}")
        (folder / "complete").touch()
    return [whole, thinned]


if __name__ == "__main__":
    main()
