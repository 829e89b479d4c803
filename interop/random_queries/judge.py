"""Asks both engines, and says what their answers amount to."""

import re
from dataclasses import dataclass
from enum import Enum

from random_queries.answers import Answer, same_rows
from random_queries.engines import SERVER_LOST, DuckDbEngine, LakeletEngine, Settings
from random_queries.nodes import Dialect
from random_queries.queries import Query

_CRASH = re.compile(rf"panic|internal error|\(Internal;|bug report|{SERVER_LOST}", re.IGNORECASE)
_FAILURE_ON_A_VALUE = re.compile("(Conversion|Out of Range|Invalid Input) Error")


class Outcome(Enum):
    SAME = "same"
    WRONG = "wrong"
    PANIC = "panic"
    REFUSED = "refused"
    # DuckDB gave no answer.
    SKIPPED = "skipped"
    # Trino gave Lakelet's answer, and not DuckDB's.
    UPHELD = "upheld"


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    expected: Answer
    actual: Answer

    @property
    def cause(self) -> str:
        """The error without its names and numbers, by which failures are grouped."""
        error = self.expected.error if self.outcome is Outcome.SKIPPED else self.actual.error
        if error is None:
            return "rows differ" if self.expected.error is None else "no error"
        line = re.sub(r"^.*?\[FlightSQL\] ", "", error.partition("\n")[0])
        line = re.sub(r"""'[^']*'|"[^"]*"|`[^`]*`|\b\w+\.\w+\b|\b[a-z]?\d+\b""", "_", line)
        return line.partition("(")[0][:100].strip()


@dataclass(frozen=True)
class Judge:
    lakelet: LakeletEngine
    duckdb: DuckDbEngine

    def verdict(self, query: Query, settings: Settings) -> Verdict:
        duckdb_sql = query.node.render(Dialect.DUCKDB)
        expected = self.duckdb.ask(duckdb_sql, settings)
        must_fail = query.is_unguarded and bool(_FAILURE_ON_A_VALUE.match(expected.error or ""))
        if expected.error is not None and not must_fail:
            return Verdict(Outcome.SKIPPED, expected, Answer([]))

        actual = self.lakelet.ask(query.node.render(), settings)
        if actual.error is not None:
            if _CRASH.search(actual.error):
                return Verdict(Outcome.PANIC, expected, actual)
            return Verdict(Outcome.SAME if must_fail else Outcome.REFUSED, expected, actual)
        if must_fail:
            return Verdict(Outcome.WRONG, expected, actual)
        if same_rows(actual.rows, expected.rows, query.is_ordered):
            return Verdict(Outcome.SAME, expected, actual)

        # DuckDB's optimizer has faults of its own.
        with self.duckdb.unoptimized():
            second = self.duckdb.ask(duckdb_sql, settings)
        if second.error is None and same_rows(actual.rows, second.rows, query.is_ordered):
            return Verdict(Outcome.SAME, second, actual)
        return Verdict(Outcome.WRONG, expected, actual)
