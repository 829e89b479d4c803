"""Compares Lakelet with DuckDB on random queries.

The exit status is 1 if any answer is wrong, anything panics, or 1% of the queries are refused.
"""

import argparse
import sys
from contextlib import closing, suppress
from pathlib import Path

from peers import process
from random_queries.arbiter import arbitrate
from random_queries.jobs import run_blocks
from random_queries.nodes import Dialect
from random_queries.report import describe, report, summary
from random_queries.run import Results, Runner, script


def main() -> int:
    arguments = _parse_arguments()
    process.unwind_on_termination()
    runner = Runner(arguments.binary.resolve(), arguments.seed)
    if arguments.replay is not None:
        return _replay(runner, arguments.replay, arguments.arbiter)

    runner.shrinks_of_wrong_answers = arguments.shrink
    runner.shrinks_per_error = min(runner.shrinks_per_error, arguments.shrink)
    results = Results(arguments.seed)
    blocks = run_blocks(runner, arguments.queries, arguments.jobs)
    with suppress(KeyboardInterrupt), closing(blocks):
        for block in blocks:
            results.add(block)
            print(summary(results), file=sys.stderr)
            if arguments.report:
                arguments.report.write_text(report(results) + "\n")
    if arguments.arbiter:
        arbitrate(results)
    if arguments.report:
        arguments.report.write_text(report(results) + "\n")
    print(summary(results) if arguments.report else report(results))
    return 0 if results.passed() and results.total == arguments.queries else 1


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m random_queries", description=__doc__)
    add = parser.add_argument
    add("--binary", type=Path, required=True)
    add("--queries", type=int, default=1000)
    add("--seed", type=int, default=1)
    add("--jobs", type=int, default=1, help="servers that run at once")
    add("--shrink", type=int, default=40, metavar="N", help="wrong answers that each job shrinks")
    add("--report", type=Path, metavar="FILE", help="keep the findings here as the run goes")
    add("--arbiter", action="store_true", help="ask Trino about the wrong answers")
    add("--replay", type=int, metavar="NUMBER", help="run one query, and print it as a script")
    return parser.parse_args()


def _replay(runner: Runner, number: int, asks_arbiter: bool) -> int:
    results = runner.run_block(range(number, number + 1))
    if asks_arbiter:
        arbitrate(results)
    for finding in results.findings:
        print(f"-- For DuckDB\n{finding.query.node.render(Dialect.DUCKDB)};\n")
        if error := finding.verdict.expected.error:
            print(f"-- DuckDB: {error}\n")
        print(f"-- For Lakelet\n{script(runner.seed, finding, Dialect.LAKELET)}")
        print(describe(runner.seed, finding))
    print(summary(results))
    return 0 if results.passed() else 1


if __name__ == "__main__":
    sys.exit(main())
