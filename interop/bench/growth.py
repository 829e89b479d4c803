"""Times queries on ten rows whose SQL grows tenfold, and so measures little but their planning."""

import resource
import tempfile
from collections.abc import Callable
from pathlib import Path

from bench import arguments, measured
from peers.lakelet import Lakelet


def chained(step: str, count: int, end: str) -> str:
    steps = "".join(f", c{n + 1} AS ({step.format(n=n)})" for n in range(count))
    return f"WITH c0 AS (SELECT a FROM t){steps} SELECT count(*) FROM c{count} {end}"


def listed(separator: str, part: str, count: int) -> str:
    return separator.join(part.format(n=n) for n in range(count))


CASE = "SELECT CASE WHEN a > {n} THEN a - 1 ELSE a END AS a FROM c{n}"

# With the larger size of each: its limit, if it has one.
SHAPES: dict[str, tuple[int, Callable[[int], str]]] = {
    "WITH queries, a CASE each": (1000, lambda n: chained(CASE, n, "WHERE a > 5")),
    "WITH queries, a filter each": (
        1000,
        lambda n: chained("SELECT a + 1 AS a FROM c{n} WHERE a > {n}", n, ""),
    ),
    "Nested coalesce": (250, lambda n: f"SELECT {'coalesce(' * n}a{', a + 1)' * n} FROM t"),
    "Nested subqueries": (120, lambda n: f"SELECT {'(SELECT ' * n}1{')' * n}"),
    "Terms of a sum": (4990, lambda n: f"SELECT a{' + a' * n} AS x FROM t"),
    "Terms of an OR": (2490, lambda n: f"SELECT a FROM t WHERE {listed(' OR ', 'a = {n}', n)}"),
    "Aggregates": (2000, lambda n: f"SELECT {listed(', ', 'sum(a + {n})', n)} FROM t"),
    "Joins": (
        1000,
        lambda n: f"SELECT count(*) FROM t {listed(' ', 'JOIN t t{n} ON t{n}.a = t.a', n)}",
    ),
}


def cpu_seconds(lakelet: Lakelet, query: str) -> float:
    def so_far() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = so_far()
    measured.run([lakelet.binary], lakelet.environment(), stdin=query)
    return so_far() - before


def main() -> None:
    options = arguments.parser("growth").parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        lakelet = Lakelet(options.binary, Path(scratch))
        lakelet.query("CREATE TABLE t AS SELECT value AS a FROM range(10)")

        def best(query: str) -> float:
            return min(cpu_seconds(lakelet, query) for _ in range(options.rounds))

        print(f"Seconds of CPU for a whole process. SELECT 1 takes {best('SELECT 1'):.3f}.\n")
        print("| Shape | How many | A tenth of that | All | ÷ |\n|---|--:|--:|--:|--:|")
        for name, (count, query) in SHAPES.items():
            short, long = best(query(count // 10)), best(query(count))
            cells = f"{count:,} | {short:.3f} | {long:.3f} | {long / short:.1f}"
            print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
