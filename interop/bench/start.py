"""Times whole processes: one that reads no table, and one that counts one partition of many."""

import shutil
import sys
import tempfile
from pathlib import Path

from bench import arguments, engines, many_partitions, measured
from bench.lakes import Table
from peers import process
from peers.lakelet import Lakelet, parse_rows
from peers.metastore import start_metastore

COUNT = "SELECT count(*) FROM {} WHERE p = 77777"


def main() -> None:
    options = arguments.parser("start", rounds=5).parse_args()
    process.unwind_on_termination()
    folder = options.cache / "many-partitions"
    is_complete = folder / "complete"
    if not is_complete.exists():
        shutil.rmtree(folder, ignore_errors=True)

    with (
        tempfile.TemporaryDirectory() as scratch,
        start_metastore(folder / "metastore") as metastore,
    ):
        alone = Lakelet(options.binary, Path(scratch) / "home")
        lakelet = alone.on(metastore.uri)
        if not is_complete.exists():
            many_partitions.write_tables(folder, metastore, lakelet)
            is_complete.touch()

        print("Whole processes: the best time and the highest peak. DuckDB's is one of Python.\n")
        print("| Query | Lakelet | DuckDB | DuckDB's query alone |\n|---|--:|--:|--:|")
        print(f"| SELECT 1 | {whole_process(alone, 'SELECT 1', 1, options.rounds)} | | |")
        for name in ["hive", "iceberg", "delta"]:
            query, rows = COUNT.format(name), many_partitions.ROWS_PER_FILE
            ours, theirs = whole_process(lakelet, query, rows, options.rounds), "|"
            if name != "hive":
                table = Table(name, folder / name, name)
                duckdb = engines.duckdb([table], Path(scratch) / f"of_{name}.duckdb")
                results = [duckdb([query])[0] for _ in range(options.rounds)]
                if any(result.rows != [(rows,)] for result in results):
                    sys.exit(f"DuckDB miscounts the {name} table")
                theirs = cell([(it.process_seconds, it.peak_bytes) for it in results])
                theirs += f" | {min(it.seconds for it in results) * 1000:.0f} ms"
            print(f"| {name} | {ours} | {theirs} |")


def whole_process(lakelet: Lakelet, query: str, answer: int, rounds: int) -> str:
    runs = [measured.run(lakelet.command(query), lakelet.environment()) for _ in range(rounds)]
    if any(parse_rows(run.stdout.decode()) != [(answer,)] for run in runs):
        sys.exit(f"{query} does not give {answer}")
    return cell([(run.seconds, run.peak_bytes) for run in runs])


def cell(runs: list[tuple[float, int]]) -> str:
    seconds, peaks = zip(*runs, strict=True)
    return f"{min(seconds) * 1000:.0f} ms, {max(peaks) / 2**20:.0f} MiB"


if __name__ == "__main__":
    main()
