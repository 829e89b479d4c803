"""Times TPC-DS in each dialect. `test_dialects.py` has the engines check the answers."""

import tempfile
from dataclasses import replace
from pathlib import Path

from bench import arguments, engines, lakes, suites
from dialects import tpcds
from peers.lakelet import Lakelet

DIALECTS = ["lakelet", "spark", "trino"]


def main() -> None:
    options = arguments.parser("dialects").parse_args()
    tables = lakes.in_format(suites.tables(options.cache, "tpcds", options.scale), "hive")
    rounds: dict[str, list[list[float]]] = {dialect: [] for dialect in DIALECTS}
    with tempfile.TemporaryDirectory() as scratch:
        program = Lakelet(options.binary, Path(scratch))
        engines.lakelet(program, tables)
        for dialect in DIALECTS * options.rounds:
            speaking = replace(program, arguments=("--dialect", dialect))
            results = engines.run_timed(speaking, tpcds.queries(dialect))
            rounds[dialect].append([result.seconds for result in results])

    best = {dialect: list(map(min, zip(*times, strict=True))) for dialect, times in rounds.items()}
    own = best["lakelet"]
    print("| Dialect | Seconds | ÷ Lakelet's | Worst query |\n|---|--:|--:|--:|")
    for dialect, times in best.items():
        ratio, worst = max((time / own[index], index + 1) for index, time in enumerate(times))
        total = sum(times)
        print(f"| {dialect} | {total:.2f} | {total / sum(own):.2f} | {ratio:.2f} (Q{worst}) |")


if __name__ == "__main__":
    main()
