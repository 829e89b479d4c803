"""Spreads the blocks of a run over processes."""

import multiprocessing
from collections.abc import Generator

from peers import process
from random_queries.run import Results, Runner, blocks

# Each process has its own, which remembers from block to block what it has shrunk.
_runner: Runner


def run_blocks(runner: Runner, queries: int, jobs: int) -> Generator[Results, None, None]:
    # DuckDB and the ADBC driver have threads, which a fork would lose.
    with multiprocessing.get_context("spawn").Pool(jobs, _start, [runner]) as pool:
        yield from pool.imap_unordered(_run_block, blocks(queries))
        pool.close()
        pool.join()


def _start(runner: Runner) -> None:
    global _runner
    _runner = runner
    process.unwind_on_termination()


def _run_block(numbers: range) -> Results:
    return _runner.run_block(numbers)
