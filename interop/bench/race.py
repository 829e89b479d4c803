"""Has engines take turns at queries, and checks every answer."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import inf

from bench import answers
from bench.engines import Engine, Result
from peers.rows import Row


@dataclass
class Times:
    """Seconds for each query, by its number: the best of the rounds."""

    first: dict[int, float] = field(default_factory=dict)
    repeated: dict[int, float] = field(default_factory=dict)
    peaks: dict[int, int] = field(default_factory=dict)

    @property
    def peak_bytes(self) -> int:
        return max(self.peaks.values())

    def add(self, number: int, results: Sequence[Result]) -> None:
        """Of one process: a first run, and then the repeats."""
        first, repeated = results[0], min(it.seconds for it in results[1:])
        self.first[number] = min(first.seconds, self.first.get(number, inf))
        self.repeated[number] = min(repeated, self.repeated.get(number, inf))
        self.peaks[number] = max(first.peak_bytes, self.peaks.get(number, 0))


@dataclass(frozen=True)
class Race:
    suite: str
    queries: Mapping[int, str]
    answers: Mapping[int, list[Row]]
    rounds: int
    repeats: int

    def run(self, engines: Mapping[str, Engine]) -> dict[str, Times]:
        """Each query gets a new process, for a first run and then the repeats."""
        all_times = {name: Times() for name in engines}
        failures = []
        for _ in range(self.rounds):
            for number, query in self.queries.items():
                # Taking turns spreads any other load on the machine over all the engines.
                for name, engine in engines.items():
                    try:
                        all_times[name].add(number, self._checked(name, engine, number, query))
                    except (AssertionError, RuntimeError) as failure:
                        failures.append(f"{name} fails query {number}: {failure}")
        if failures:
            sys.exit("\n".join(failures))
        return all_times

    def _checked(self, name: str, engine: Engine, number: int, query: str) -> list[Result]:
        results = engine([query] * (1 + self.repeats))
        # Trino rounds an average of decimals to the places of its input.
        places = 2 if name == "Trino" else answers.PLACES[self.suite]
        for result in results:
            answers.check(result.rows, self.answers[number], places)
        return results
