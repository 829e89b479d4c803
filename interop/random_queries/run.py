"""Runs numbered queries. Those of one block share their tables and a server."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random

from random_queries.engines import (
    DuckDbEngine,
    LakeletEngine,
    Settings,
    random_settings,
)
from random_queries.judge import Judge, Outcome, Verdict
from random_queries.nodes import Dialect
from random_queries.queries import Query, random_query
from random_queries.shrink import shrink
from random_queries.tables import FIELDS, Table, random_tables

BLOCK_SIZE = 500
_SESSIONS_PER_BLOCK = 10


@dataclass(frozen=True)
class Finding:
    """A query whose outcome was anything but the same answer."""

    number: int
    query: Query
    settings: Settings
    verdict: Verdict
    is_shrunk: bool = False


@dataclass
class Results:
    seed: int
    same: int = 0
    # An empty result shows little, so a generator that drifts towards them should be noticed.
    same_with_rows: int = 0
    findings: list[Finding] = field(default_factory=list)

    @property
    def total(self) -> int:
        return self.same + len(self.findings)

    def count(self, outcome: Outcome) -> int:
        if outcome is Outcome.SAME:
            return self.same
        return sum(finding.verdict.outcome is outcome for finding in self.findings)

    def add(self, other: "Results") -> None:
        self.same += other.same
        self.same_with_rows += other.same_with_rows
        self.findings += other.findings

    def passed(self) -> bool:
        faults = self.count(Outcome.WRONG) + self.count(Outcome.PANIC)
        return faults == 0 and self.count(Outcome.REFUSED) < self.total / 100


@dataclass
class Runner:
    binary: Path
    seed: int
    # Shrinking costs as much as a hundred queries, so only the first few of each cause get it.
    shrinks_per_error: int = 2
    shrinks_of_wrong_answers: int = 40
    _shrunk: Counter[str] = field(default_factory=Counter)

    def run_block(self, numbers: range) -> Results:
        """The numbers must be of one block."""
        tables = tables_of(self.seed, numbers[0])
        random = Random(f"settings {self.seed} {numbers[0] // BLOCK_SIZE}")
        sessions = [Settings()] + [random_settings(random) for _ in range(_SESSIONS_PER_BLOCK - 1)]
        results = Results(self.seed)
        with (
            tempfile.TemporaryDirectory(prefix="random-queries-") as folder,
            closing(LakeletEngine(self.binary, Path(folder))) as lakelet,
        ):
            for table in tables:
                lakelet.create(table)
            judge = Judge(lakelet, DuckDbEngine(tables))
            for number in numbers:
                query = random_query(f"query {self.seed} {number}", tables)
                settings = sessions[number % len(sessions)]
                verdict = judge.verdict(query, settings)
                if verdict.outcome is Outcome.SAME:
                    results.same += 1
                    results.same_with_rows += bool(verdict.actual.rows)
                    continue
                finding = Finding(number, query, settings, verdict)
                is_shrunk = self._takes_shrink(verdict)
                results.findings.append(_shrunk(judge, finding) if is_shrunk else finding)
        return results

    def _takes_shrink(self, verdict: Verdict) -> bool:
        if verdict.outcome is Outcome.SKIPPED:
            return False
        self._shrunk[verdict.cause] += 1
        is_wrong = verdict.outcome is Outcome.WRONG
        limit = self.shrinks_of_wrong_answers if is_wrong else self.shrinks_per_error
        return self._shrunk[verdict.cause] <= limit


def blocks(count: int) -> Iterator[range]:
    return (range(start, min(start + BLOCK_SIZE, count)) for start in range(0, count, BLOCK_SIZE))


def tables_of(seed: int, number: int) -> list[Table]:
    return random_tables(Random(f"tables {seed} {number // BLOCK_SIZE}"))


def script(seed: int, finding: Finding, dialect: Dialect) -> str:
    """Statements that show a finding in an empty catalog, with only the columns that it needs."""
    sql = finding.query.node.render(dialect)
    words = set(re.findall(r"\w+", sql))
    statements = []
    for table in tables_of(seed, finding.number):
        if table.name in words:
            needed = words | {"id", table.partition_key}
            statements += table.statements(dialect, [it for it in FIELDS if it.name in needed])
    settings = finding.settings if dialect is Dialect.LAKELET else Settings(finding.settings.zone)
    return "".join(f"{it};\n" for it in [*statements, *settings.statements(), sql])


def _shrunk(judge: Judge, finding: Finding) -> Finding:
    smallest = replace(finding, is_shrunk=True)

    def still_fails(query: Query, settings: Settings) -> bool:
        nonlocal smallest
        verdict = judge.verdict(query, settings)
        if (verdict.outcome, verdict.cause) != (finding.verdict.outcome, finding.verdict.cause):
            return False
        smallest = replace(smallest, query=query, settings=settings, verdict=verdict)
        return True

    settings = finding.settings
    shrink(finding.query.node, lambda it: still_fails(replace(finding.query, node=it), settings))
    if not still_fails(smallest.query, Settings()):
        still_fails(smallest.query, replace(settings, zone="UTC"))
        for option in settings.options:
            others = tuple(other for other in smallest.settings.options if other != option)
            still_fails(smallest.query, replace(smallest.settings, options=others))
    return smallest
