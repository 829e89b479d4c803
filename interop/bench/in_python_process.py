"""One timed piece of `in_python.py`. It is run as a script, and prints its time and its answer."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

Work = Callable[[], object]
COLUMNS = "event_id, ts, user_id, country, url, duration_ms, revenue, score"


def connect(engine: str) -> Any:
    return __import__(engine.lower()).connect()


def start(engine: str) -> Work:
    return lambda: connect(engine).sql("SELECT 1").fetchall()


def query(engine: str, path: str) -> Callable[[], Any]:
    files = path if path.endswith(".parquet") else f"{path}/*.parquet"
    db = connect(engine)
    return lambda: db.sql(f"SELECT {COLUMNS} FROM '{files}'")


def total(rows: Any) -> int:
    import pyarrow.compute

    return int(pyarrow.compute.sum(rows["event_id"]).as_py())


def whole(engine: str, path: str) -> Work:
    result = query(engine, path)
    return lambda: total(result().to_arrow() if engine == "Lakelet" else result().to_arrow_table())


def batches(engine: str, path: str) -> Work:
    result = query(engine, path)
    return lambda: sum(
        map(total, result().to_batches() if engine == "Lakelet" else result().to_arrow_reader())
    )


def upsert(engine: str, uri: str, count: str) -> Work:
    """Half of the rows are new, and the others are spread over the table."""
    import pyarrow

    ids = range(0, 2_000_000, 2_000_000 // int(count))
    rows = pyarrow.table({"id": ids, "state": ["new"] * len(ids), "score": [1.0] * len(ids)})
    if engine == "PyIceberg":
        from pyiceberg.catalog.hive import HiveCatalog

        catalog = HiveCatalog("hms", uri=uri, **{"hive.hive2-compatible": "true"})
        return lambda: catalog.load_table("default.t").upsert(rows, join_cols=["id"]).rows_updated

    db = __import__("lakelet").connect(uri)

    def merge() -> object:
        db.register("updates", rows)
        return db.sql(
            """MERGE INTO t USING updates u ON t.id = u.id
               WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"""
        ).rowcount

    return merge


if sys.argv[1] != "start":
    # So that no engine is timed while it loads.
    __import__("pyarrow.compute")
work = globals()[sys.argv[1]](*sys.argv[2:])
began = time.perf_counter()
answer = work()
print(json.dumps([time.perf_counter() - began, answer]))
