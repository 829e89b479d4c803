"""Times queries in Polars, chDB or Sail, on one folder of Parquet files. It is run as a script."""

import json
import pickle
import sys
import time
from collections.abc import Callable
from typing import Any

Ask = Callable[[str], list[tuple[Any, ...]]]


def polars(table: str, folder: str) -> Ask:
    import polars

    context = polars.SQLContext({table: polars.scan_parquet(f"{folder}/*.parquet")})
    return lambda query: context.execute(query, eager=False).collect(engine="streaming").rows()


def chdb(table: str, folder: str) -> Ask:
    from chdb.session import Session

    session = Session()
    session.query("SET group_by_use_nulls = 1, session_timezone = 'UTC'")
    session.query(f"CREATE VIEW {table} AS SELECT * FROM file('{folder}/*.parquet')")

    def ask(query: str) -> list[tuple[Any, ...]]:
        columns = session.query(query, "ArrowTable").columns
        return list(zip(*(column.to_pylist() for column in columns), strict=True))

    return ask


def sail(table: str, folder: str) -> Ask:
    from pysail.spark import SparkConnectServer
    from pyspark.sql import SparkSession

    server = SparkConnectServer("127.0.0.1", 0)
    server.start()
    spark = SparkSession.builder.remote(
        f"sc://127.0.0.1:{server.listening_address[1]}"
    ).getOrCreate()
    spark.read.parquet(folder).createTempView(table)
    # The server stops when nothing refers to it.
    return lambda query: server and [tuple(row) for row in spark.sql(query).collect()]


job = json.load(sys.stdin)
ask = {"Polars": polars, "chDB": chdb, "Sail": sail}[job["peer"]](job["table"], job["folder"])
results = []
for query in job["queries"]:
    start = time.perf_counter()
    rows = ask(query)
    results.append((time.perf_counter() - start, rows))
pickle.dump(results, sys.stdout.buffer)
