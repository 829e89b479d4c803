"""The engines that are timed. Each runs a list of queries in one process, and times each."""

import re
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from peers.duckdb import connect_duckdb
from peers.lakelet import Lakelet, parse_rows
from peers.process import Command
from peers.rows import Row


@dataclass(frozen=True)
class Result:
    seconds: float
    rows: list[Row]


Engine = Callable[[Sequence[str]], list[Result]]


def duckdb(tables: Sequence[Path]) -> Engine:
    def run(queries: Sequence[str]) -> list[Result]:
        results = []
        with connect_duckdb() as connection:
            for table in tables:
                connection.read_parquet(f"{table}/*.parquet").create_view(table.name)
            for query in queries:
                start = time.perf_counter()
                rows = connection.execute(query).fetchall()
                results.append(Result(time.perf_counter() - start, rows))
        return results

    return run


def lakelet(binary: Path, tables: Sequence[Path], scratch: Path) -> Engine:
    """Registers the files as Hive tables in an embedded catalog in `scratch`."""
    lakelet = Lakelet(binary, home=scratch / "home")
    lakelet.query(*map(_create_table, tables))
    script = scratch / "lakelet.sql"
    command: Command = [binary, "--timing", "--format", "jsonl", "--file", script]
    return partial(run_script, command, lakelet.environment(), script)


def plain_scan(binary: Path, tables: Sequence[Path], scratch: Path) -> Engine:
    script = scratch / "plain_scan.sql"
    return partial(run_script, [binary, script, *tables], None, script)


def _create_table(folder: Path) -> str:
    # For the types in TPC-H, DuckDB's names are Lakelet's too.
    with connect_duckdb() as connection:
        files = connection.read_parquet(f"{folder}/*.parquet")
        columns = ", ".join(map("{} {}".format, files.columns, files.types))
    location = str(folder).replace("'", "''")
    return (
        f"CREATE EXTERNAL TABLE {folder.name} ({columns}) STORED AS PARQUET LOCATION '{location}'"
    )


def run_script(
    command: Command, environment: Mapping[str, str] | None, script: Path, queries: Sequence[str]
) -> list[Result]:
    """Runs a program that prints rows as JSON lines, and a time after each statement."""
    # Nothing in the output separates two results, so a query of our own does.
    script.write_text("".join(f"{query};\nSELECT 1 AS end_of_rows;\n" for query in queries))
    done = subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8"
    )
    if done.returncode != 0:
        raise RuntimeError(f"{command[0]} exited with status {done.returncode}:\n{done.stderr}")

    outputs = re.split(r'^\{"end_of_rows": ?1\}$', done.stdout, flags=re.MULTILINE)[:-1]
    times = re.findall(r"^time: (\S+) s$", done.stderr, flags=re.MULTILINE)[::2]
    return [
        Result(float(seconds), parse_rows(output))
        for _, seconds, output in zip(queries, times, outputs, strict=True)
    ]
