"""Times the wheel: starting and fetching beside DuckDB, and an upsert beside PyIceberg."""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import arguments, clicks, measured
from peers import process, wheel
from peers.lakelet import Lakelet
from peers.metastore import start_metastore

UPSERTED = 100_000
SCRIPT = Path(__file__).with_name("in_python_process.py")


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_bytes: int
    answer: Any


def main() -> None:
    options = arguments.parser("wheel").parse_args()
    process.unwind_on_termination()
    files = clicks.table(options.cache, options.scale)
    with (
        tempfile.TemporaryDirectory(dir=options.cache) as folder,
        start_metastore(Path(folder) / "metastore") as metastore,
    ):
        scratch = Path(folder)
        packages = wheel.install(options.binary, scratch / "environment")
        program = Lakelet(scratch / "environment/bin/lakelet", scratch / "home")
        variables = program.with_variables(PYTHONPATH=str(packages)).environment()

        def run(*words: object) -> Run:
            done = measured.run([sys.executable, "-P", SCRIPT, *map(str, words)], variables)
            seconds, answer = json.loads(done.stdout)
            return Run(seconds, done.peak_bytes, answer)

        def upsert(engine: str) -> Run:
            rows = "SELECT value AS id, 'old' AS state, value * 0.5e0 AS score FROM range(1000000)"
            options = f"format = 'iceberg', location = '{tempfile.mkdtemp(dir=scratch)}'"
            on_metastore = program.on(metastore.uri)
            on_metastore.query(f"CREATE TABLE t WITH ({options}) AS {rows}")
            timed = run("upsert", engine, metastore.uri, UPSERTED)
            totals = "SELECT count(*) AS n, count_if(state = 'new') AS changed FROM t"
            return Run(timed.seconds, timed.peak_bytes, on_metastore.query(totals, "DROP TABLE t"))

        print(f"On {os.cpu_count()} cores: the best time and the highest peak of the rounds.\n")
        print("| Work | Lakelet | Peer | ÷ peer |\n|---|--:|--:|--:|")
        race("Import and SELECT 1", lambda it: run("start", it), "DuckDB", 5 * options.rounds)
        race("Fetch as one table", lambda it: run("whole", it, files), "DuckDB", options.rounds)
        race("Fetch by batch", lambda it: run("batches", it, files), "DuckDB", options.rounds)
        one_file = files / "0.parquet"
        race("A tenth, by batch", lambda it: run("batches", it, one_file), "DuckDB", options.rounds)
        race("Upsert", upsert, "PyIceberg", 1)


def race(name: str, run: Callable[[str], Run], peer: str, rounds: int) -> None:
    turns = [(run("Lakelet"), run(peer)) for _ in range(rounds)]
    if any(ours.answer != theirs.answer for ours, theirs in turns):
        sys.exit(f"{name}: the answers differ: {turns}")
    times, cells = [], []
    for runs in zip(*turns, strict=True):
        times.append(min(it.seconds for it in runs))
        cells.append(f"{times[-1]:.3f} s, {max(it.peak_bytes for it in runs) / 2**20:.0f} MiB")
    print(f"| {name} | {cells[0]} | {peer}: {cells[1]} | {times[0] / times[1]:.3f} |", flush=True)


if __name__ == "__main__":
    main()
