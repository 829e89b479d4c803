"""Times everyday queries over click events, beside DuckDB, Polars, chDB and Sail."""

import os
import re
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from statistics import geometric_mean

from bench import answers, arguments, clicks, engines
from bench.engines import Engine
from bench.lakes import Table
from bench.race import Race, Times
from peers.lakelet import Lakelet


def queries() -> dict[str, str]:
    text = Path(__file__).with_name("events.sql").read_text()
    return dict(re.findall(r"-- (.*?)\n(.*?);\n", text, flags=re.DOTALL))


def main() -> None:
    parser = arguments.parser("events", rounds=1)
    parser.add_argument("--queries", nargs="+", type=int, help="only those with these numbers")
    parser.add_argument("--repeats", type=int, default=2, help="runs after the first in a process")
    parser.add_argument("--peers", nargs="*", choices=engines.PEERS, default=engines.PEERS)
    options = parser.parse_args()

    table = Table("hive", clicks.table(options.cache, options.scale), "events")
    names, texts = (dict(enumerate(part, 1)) for part in (queries(), queries().values()))
    chosen = {number: texts[number] for number in options.queries or texts}
    with tempfile.TemporaryDirectory() as scratch:
        duckdb = engines.duckdb([table], Path(scratch) / "views.duckdb")
        lakelet = engines.lakelet(Lakelet(options.binary, Path(scratch) / "home"), [table])
        right = {number: duckdb([query])[0].rows for number, query in chosen.items()}
        race = Race("events", chosen, right, options.rounds, options.repeats)
        times = race.run({"Lakelet": lakelet, "DuckDB": duckdb})
        for name in options.peers:
            times[name] = where_it_can(name, engines.peer(name, table), race)

    print(f"On {os.cpu_count()} cores: milliseconds of the best repeat, and peak MiB.\n")
    print(f"| Query | {' | '.join(times)} | ÷ DuckDB |\n|---|{'--:|' * (len(times) + 1)}")
    for number in chosen:
        cells = [cell(each, number) for each in times.values()]
        ratio = times["Lakelet"].repeated[number] / times["DuckDB"].repeated[number]
        print(f"| {number}. {names[number]} | {' | '.join(cells)} | {ratio:.2f} |")
    print_summary(times)


def where_it_can(name: str, engine: Engine, race: Race) -> Times:
    """A query that it refuses, or answers otherwise than DuckDB, is left out."""
    times = Times()
    for number, query in race.queries.items():
        try:
            results = engine([query] * (1 + race.repeats))
            answers.check(results[0].rows, race.answers[number], answers.PLACES["events"])
            times.add(number, results)
        except (AssertionError, RuntimeError) as failure:
            print(f"{name} fails query {number}: {str(failure)[-200:]}", file=sys.stderr)
    return times


def cell(times: Times, number: int) -> str:
    if number not in times.repeated:
        return ""
    return f"{times.repeated[number] * 1000:.0f}, {times.peaks[number] / 2**20:.0f}"


def print_summary(all_times: Mapping[str, Times]) -> None:
    ours = all_times["Lakelet"]
    print("\nLakelet's time over each other's, as the geometric mean over what both answer.\n")
    print(
        "| Engine | Queries | First run | Repeated | Worst repeat | Peak GiB |\n|---|" + "--:|" * 5
    )
    for name, times in all_times.items():
        first = geometric_mean(ours.first[it] / times.first[it] for it in times.first)
        ratios = {it: ours.repeated[it] / times.repeated[it] for it in times.repeated}
        ratio, worst = max((ratio, number) for number, ratio in ratios.items())
        cells = f"{first:.2f} | {geometric_mean(ratios.values()):.2f} | {ratio:.2f} (Q{worst})"
        print(f"| {name} | {len(ratios)} | {cells} | {times.peak_bytes / 2**30:.2f} |")


if __name__ == "__main__":
    main()
