"""Runs the engines in turn, checks every answer, and prints the times as a Markdown table."""

import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench import engines, tpch
from bench.arguments import parse_arguments
from bench.engines import Engine
from peers.rows import Row

REPEATS = 3
LAKELET, PLAIN_SCAN, DUCKDB = "Lakelet", "Plain scan", "DuckDB"


def main() -> None:
    options = parse_arguments("--plain-scan")

    tables = tpch.tables(options.cache, options.scale)
    queries = tpch.queries()
    answers = [result.rows for result in engines.duckdb(tables)(queries)]

    with tempfile.TemporaryDirectory() as scratch:
        contenders = {
            LAKELET: engines.lakelet(options.binary, tables, Path(scratch)),
            PLAIN_SCAN: engines.plain_scan(options.plain_scan, tables, Path(scratch)),
            DUCKDB: engines.duckdb(tables),
        }
        # Taking turns spreads any other load on the machine over all the engines.
        rounds = []
        for number in range(1, options.rounds + 1):
            print(f"round {number} of {options.rounds}", file=sys.stderr)
            rounds.append(
                {name: measure(name, e, queries, answers) for name, e in contenders.items()}
            )

    print(f"TPC-H at scale {options.scale} on {os.cpu_count()} cores. All answers agree.")
    print(f"Seconds: the best of {REPEATS} runs in one process, then the best of the rounds.\n")
    report(rounds)


def measure(
    name: str, engine: Engine, queries: Sequence[str], answers: Sequence[list[Row]]
) -> list[float]:
    """The best time of each query. Exits if any run gives a wrong answer."""
    results = engine([query for query in queries for _ in range(REPEATS)])
    best = []
    for index, answer in enumerate(answers):
        runs = results[index * REPEATS : (index + 1) * REPEATS]
        try:
            for run in runs:
                tpch.check_answer(run.rows, answer)
        except AssertionError as difference:
            sys.exit(f"{name} disagrees with DuckDB on query {index + 1}: {difference}")
        best.append(min(run.seconds for run in runs))
    return best


def report(rounds: Sequence[Mapping[str, list[float]]]) -> None:
    def line(label: str, seconds: Mapping[str, float]) -> None:
        times = [f"{seconds[name]:.3f}" for name in (LAKELET, PLAIN_SCAN, DUCKDB)]
        ratios = [f"{seconds[LAKELET] / seconds[name]:.2f}" for name in (PLAIN_SCAN, DUCKDB)]
        cells([label, *times, *ratios])

    def cells(texts: Sequence[str]) -> None:
        print("| " + " | ".join(f"{text:>13}" for text in texts) + " |")

    cells(["Query", LAKELET, PLAIN_SCAN, DUCKDB, "÷ plain scan", "÷ DuckDB"])
    cells(["-" * 12 + ":"] * 6)
    best = {
        name: [min(times) for times in zip(*(each[name] for each in rounds), strict=True)]
        for name in rounds[0]
    }
    for index in range(len(best[LAKELET])):
        line(str(index + 1), {name: times[index] for name, times in best.items()})
    line("Total", {name: sum(times) for name, times in best.items()})
    # The spread of these shows how far the total can be trusted.
    for number, each in enumerate(rounds, 1):
        line(f"Round {number}", {name: sum(times) for name, times in each.items()})


if __name__ == "__main__":
    main()
