"""Has many clients ask one server for minutes, and checks every answer."""

import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from urllib.request import urlopen

from bench import answers, arguments, engines, lakes, suites
from peers import process
from peers.lakelet import Lakelet
from peers.lakelet_server import Server, query, start_server
from peers.rows import Row

# The time at which a query ended, and how long it took.
Sample = tuple[float, float]


def main() -> None:
    parser = arguments.parser("load", scale="0.1")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--minutes", type=int, default=30)
    options = parser.parse_args()
    process.unwind_on_termination()

    # The tables take the formats in turn, so that most queries join several.
    sources = suites.tables(options.cache, "tpch", options.scale)
    formats = cycle(lakes.in_format(sources, name) for name in lakes.FORMATS)
    tables = [next(formats)[index] for index in range(len(sources))]
    queries = suites.queries("tpch")

    with tempfile.TemporaryDirectory() as scratch:
        duckdb = engines.duckdb(lakes.in_format(sources, "hive"), Path(scratch) / "answers.duckdb")
        work = [(sql, it.rows) for sql, it in zip(queries, duckdb(queries), strict=True)]
        lakelet = Lakelet(options.binary, Path(scratch) / "home")
        engines.lakelet(lakelet, tables)
        with (
            start_server(lakelet, Path(scratch) / "server") as server,
            ThreadPoolExecutor(options.clients) as pool,
        ):
            start = time.monotonic()
            end = start + 60 * options.minutes
            clients = [pool.submit(ask, server, work, it, end) for it in range(options.clients)]
            minutes = [watch_for_a_minute(server) for _ in range(options.minutes)]
            samples = [sample for client in clients for sample in client.result()]

    print(f"{options.clients} clients, TPC-H at scale {options.scale}. Every answer was right.\n")
    print("| Minute | Queries | Median | 99th percentile | Resident memory, median | Highest |")
    print("|--:|--:|--:|--:|--:|--:|")
    memory = [sizes for sizes, _ in minutes]
    for minute, sizes in enumerate(memory):
        times = [seconds for at, seconds in samples if (at - start) // 60 == minute]
        print_row(str(minute + 1), times, sizes)
    print_row("All", [seconds for _, seconds in samples], sum(memory, []))
    print(f"\nThe slowest health check took {max(slowest for _, slowest in minutes):.2f} s.")
    third = len(memory) // 3
    last, before = (statistics.mean(sum(memory[-n * third :][:third], [])) for n in (1, 2))
    print(f"The last third of the time has {last / before:.3f} times the memory of the one before.")


def ask(server: Server, work: list[tuple[str, list[Row]]], first: int, end: float) -> list[Sample]:
    samples = []
    with server.connect() as client:
        for sql, answer in islice(cycle(work), first, None):
            start = time.monotonic()
            if start > end:
                break
            rows = query(client, sql)
            samples.append((time.monotonic(), time.monotonic() - start))
            answers.check(rows, answer, answers.PLACES["tpch"])
    return samples


def watch_for_a_minute(server: Server) -> tuple[list[int], float]:
    """The resident memory twice a second, and the longest wait for a health check."""
    sizes, slowest, end = [], 0.0, time.monotonic() + 60
    while (start := time.monotonic()) < end:
        urlopen(f"http://{server.address}/health", timeout=10).close()
        slowest = max(slowest, time.monotonic() - start)
        sizes.append(server.resident_bytes())
        time.sleep(0.5)
    return sizes, slowest


def print_row(label: str, times: list[float], sizes: list[int]) -> None:
    median, tail = statistics.median(times), statistics.quantiles(times, n=100)[-1]
    memory = f"{statistics.median(sizes) / 2**20:.0f} MiB | {max(sizes) / 2**20:.0f} MiB"
    print(f"| {label} | {len(times):,} | {median:.2f} s | {tail:.2f} s | {memory} |")


if __name__ == "__main__":
    main()
