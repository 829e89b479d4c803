"""Times a Hive table of many small files on MinIO, behind a proxy that delays each request."""

import io
import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from bench import arguments
from peers import process
from peers.http_proxy import Request, start_http_proxy
from peers.lakelet import Lakelet
from peers.minio import Minio, start_minio
from peers.rows import Row

FILES, ROWS_PER_FILE = 1000, 100
DELAY_SECONDS = 0.030
RUNS = 5

FULL_SCAN = "SELECT count(*), sum(id), count(DISTINCT label) FROM small_files"
LIMIT = "SELECT * FROM small_files LIMIT 10"


def main() -> None:
    binary = arguments.parser("latency").parse_args().binary

    process.unwind_on_termination()
    with (
        tempfile.TemporaryDirectory(prefix="lakelet-") as scratch,
        start_minio(Path(scratch) / "minio") as minio,
        start_http_proxy(minio.port, delay_seconds=DELAY_SECONDS) as proxy,
    ):
        lakelet = Lakelet(binary, home=Path(scratch) / "home")
        create_table(lakelet, minio)
        print(f"{FILES} Parquet files, {DELAY_SECONDS * 1000:.0f} ms away, {os.cpu_count()} cores.")
        print(f"Seconds for a whole process, in {RUNS} runs. Counts are the greatest of any run.\n")
        print("| Query | Best | Worst | Requests | Listings | Files opened |")
        print("|---|--:|--:|--:|--:|--:|")
        for name, query in [("Full scan", FULL_SCAN), ("LIMIT 10", LIMIT)]:
            seconds, counts = [], []
            for _ in range(RUNS):
                start = time.perf_counter()
                rows = lakelet.query(minio.create_secret(endpoint=proxy.endpoint), query)
                seconds.append(time.perf_counter() - start)
                check_answer(query, rows)
                requests = proxy.take_requests()
                listings = sum(request.is_listing for request in requests)
                counts.append((len(requests), listings, files_opened(requests)))
            most = " | ".join(str(max(column)) for column in zip(*counts, strict=True))
            print(f"| {name} | {min(seconds):.2f} | {max(seconds):.2f} | {most} |")


def create_table(lakelet: Lakelet, minio: Minio) -> None:
    """Writes the files, and registers them as `small_files` in the embedded catalog."""
    files = {}
    for number in range(FILES):
        ids = range(number * ROWS_PER_FILE, (number + 1) * ROWS_PER_FILE)
        file = io.BytesIO()
        pq.write_table(pa.table({"id": list(ids), "label": list(map(_label, ids))}), file)
        files[f"small_files/{number:04}.parquet"] = file.getvalue()
    minio.put("lake", files)
    lakelet.query(
        minio.create_secret(),
        """CREATE EXTERNAL TABLE small_files (id BIGINT, label STRING)
           STORED AS PARQUET LOCATION 's3://lake/small_files'""",
    )


def check_answer(query: str, rows: Sequence[Row]) -> None:
    ids = range(FILES * ROWS_PER_FILE)
    if query == FULL_SCAN:
        is_right = list(rows) == [(len(ids), sum(ids), len(set(map(_label, ids))))]
    else:
        is_stored = all(number in ids and label == _label(number) for number, label in rows)
        is_right = is_stored and len(rows) == len(set(rows)) == 10
    if not is_right:
        raise AssertionError(f"{query} gave {rows}")


def files_opened(requests: Sequence[Request]) -> int:
    return len({request.target for request in requests if request.target.endswith(".parquet")})


def _label(number: int) -> str:
    return f"label {number % 977}"


if __name__ == "__main__":
    main()
