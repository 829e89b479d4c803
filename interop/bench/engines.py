"""The engines that are timed. Each runs a list of queries in one new process, and times each."""

import json
import pickle
import re
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench import measured
from bench.lakes import Table
from peers import installed
from peers.duckdb import connect_duckdb, extension_file
from peers.lakelet import Lakelet, parse_rows
from peers.minio import KEY_ID, SECRET
from peers.process import Command
from peers.rows import Row
from peers.trino import Trino


@dataclass(frozen=True)
class Result:
    seconds: float
    rows: list[Row]
    # Of the whole process.
    peak_bytes: int = 0
    process_seconds: float = 0


Engine = Callable[[Sequence[str]], list[Result]]
PEERS = ["Polars", "chDB", "Sail"]


def lakelet(program: Lakelet, tables: Sequence[Table], s3_port: int | None = None) -> Engine:
    """Registers the tables in the program's catalog."""
    if s3_port:
        keys = {"TYPE": "s3", "KEY_ID": KEY_ID, "SECRET": SECRET}
        keys["ENDPOINT"] = f"http://127.0.0.1:{s3_port}"
        program = program.with_variables(**{f"LAKELET_SECRETS__S3__{k}": keys[k] for k in keys})
    program.query(*map(_registration, tables))
    return partial(run_timed, program)


def run_timed(program: Lakelet, queries: Sequence[str]) -> list[Result]:
    # Nothing in the output separates two results, so a query of our own does.
    script = "".join(f"{query}\n;\nSELECT 1 AS end_of_rows;\n" for query in queries)
    command = [str(program.binary), *program.arguments, "--timing", "--format", "jsonl"]
    done = measured.run(command, program.environment(), script)
    outputs = re.split(r'^\{"end_of_rows": ?1\}$', done.stdout.decode(), flags=re.MULTILINE)[:-1]
    times = re.findall(r"^time: (\S+) s$", done.stderr, flags=re.MULTILINE)[::2]
    return [
        Result(float(seconds), parse_rows(output), done.peak_bytes, done.seconds)
        for _, seconds, output in zip(queries, times, outputs, strict=True)
    ]


def duckdb_version(table: Table) -> str:
    """The newer one, where it needs no extension."""
    return "2.0" if table.format in ("hive", "paimon") and not table.url else "1.5.5"


def duckdb(
    tables: Sequence[Table], database: Path, s3_port: int | None = None, version: str | None = None
) -> Engine:
    """Stores a view of each table in `database`, so that a new process has read none of them."""
    is_newer = (version or duckdb_version(tables[0])) == "2.0"
    python = installed.peer("duckdb2/bin/python") if is_newer else Path(sys.executable)
    extensions = {"iceberg": ["avro", "iceberg"], "delta": ["delta"]}.get(tables[0].format, [])
    setup = []
    if s3_port:
        extensions.insert(0, "httpfs")
        setup.append(
            f"""CREATE SECRET (TYPE s3, KEY_ID '{KEY_ID}', SECRET '{SECRET}', REGION 'us-east-1',
                ENDPOINT '127.0.0.1:{s3_port}', URL_STYLE 'path', USE_SSL false)"""
        )
    files = [str(extension_file(name)) for name in extensions]
    job = {"database": str(database), "extensions": files, "setup": setup}
    run = partial(_run_script, python, "duckdb_process.py", job)
    run([f"CREATE VIEW {table.name} AS FROM {_duckdb_scan(table)}" for table in tables])
    return run


def plain_scan(tables: Sequence[Table]) -> Engine:
    """Stock DataFusion on the files of Hive tables on disk, with no catalog."""
    job = {"folders": {table.name: str(table.folder) for table in tables}}
    return partial(_run_script, Path(sys.executable), "datafusion_process.py", job)


def peer(name: str, table: Table) -> Engine:
    """One of `PEERS`, on the files of a Hive table on disk."""
    python = (
        Path(sys.executable) if name == "Polars" else installed.peer(f"{name.lower()}/bin/python")
    )
    job = {"peer": name, "table": table.name, "folder": str(table.folder)}
    return partial(_run_script, python, "peer_process.py", job)


def trino(server: Trino, tables: Sequence[Table], schema: str = "default") -> Engine:
    """Of Hive tables on disk. The server outlives the queries, so no run is in a new process."""
    for table in tables:
        server.query(
            f"""CREATE TABLE hive.{schema}.{table.name} ({_columns(table)})
                WITH (format = 'PARQUET', external_location = {literal(table.folder.as_uri())})"""
        )

    def timed(query: str) -> Result:
        # DuckDB's text of TPC-H 15 groups by an alias, which Trino does not allow.
        query = re.sub(r"GROUP BY\s+supplier_no", "GROUP BY l_suppkey", query)
        start = time.perf_counter()
        rows = server.query(f"USE hive.{schema}", query)
        return Result(time.perf_counter() - start, rows)

    return lambda queries: list(map(timed, queries))


def literal(text: object) -> str:
    return "'{}'".format(str(text).replace("'", "''"))


def _run_script(
    python: Path, script: str, job: Mapping[str, object], queries: Sequence[str]
) -> list[Result]:
    command: Command = [python, "-P", Path(__file__).with_name(script)]
    done = measured.run(command, None, json.dumps({**job, "queries": queries}))
    timed = pickle.loads(done.stdout)
    return [Result(seconds, rows, done.peak_bytes, done.seconds) for seconds, rows in timed]


def _registration(table: Table) -> str:
    start, location = f"CREATE EXTERNAL TABLE {table.name}", literal(table.location)
    if table.format == "hive":
        return f"{start} ({_columns(table)}) STORED AS PARQUET LOCATION {location}"
    options = f"format = '{table.format}', location = {location}"
    if table.format == "iceberg":
        metadata = literal(f"{table.location}/{table.metadata_file}")
        options += f", metadata_location = {metadata}, allow_moved_paths = {bool(table.url)}"
    return f"{start} WITH ({options})"


def _duckdb_scan(table: Table) -> str:
    if table.format == "delta":
        return f"delta_scan({literal(table.location)})"
    if table.format == "iceberg":
        version = literal(table.metadata_file.name.removesuffix(".metadata.json"))
        moved = f"allow_moved_paths = {bool(table.url)}"
        return f"iceberg_scan({literal(table.location)}, version = {version}, {moved})"
    return f"read_parquet({literal(table.parquet_files)})"


def _columns(table: Table) -> str:
    # For the types of these suites, DuckDB's names are Lakelet's and Trino's too.
    with connect_duckdb() as connection:
        files = connection.read_parquet(f"{table.folder}/*.parquet")
        return ", ".join(map("{} {}".format, files.columns, files.types))
