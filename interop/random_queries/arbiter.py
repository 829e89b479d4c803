"""Trino, which decides where DuckDB may be the one that is wrong.

It is given Lakelet's text of the shrunk query, with the tables inlined. What it cannot parse or
plan stays a wrong answer.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from trino.dbapi import connect
from trino.exceptions import Error, TrinoQueryError

from peers.metastore import start_metastore
from peers.trino import Trino, start_trino
from random_queries.answers import Moment, plain, same_rows
from random_queries.judge import Outcome
from random_queries.nodes import Dialect
from random_queries.run import Finding, Results, tables_of
from random_queries.tables import FIELDS, NULL, Table

_EPOCH = datetime(1970, 1, 1)


def arbitrate(results: Results) -> None:
    """Marks the wrong answers that Trino gives too."""
    if results.count(Outcome.WRONG) == 0:
        return
    with _start() as trino:
        for index, finding in enumerate(results.findings):
            if finding.verdict.outcome is Outcome.WRONG and _agrees(trino, results.seed, finding):
                verdict = replace(finding.verdict, outcome=Outcome.UPHELD)
                results.findings[index] = replace(finding, verdict=verdict)


@contextmanager
def _start() -> Iterator[Trino]:
    with (
        TemporaryDirectory(prefix="arbiter-") as folder,
        start_metastore(Path(folder) / "metastore") as metastore,
        start_trino(Path(folder) / "trino", metastore) as trino,
    ):
        yield trino


def _agrees(trino: Trino, seed: int, finding: Finding) -> bool:
    sql = finding.query.node.render(Dialect.TRINO)
    used = [_inlined(table, sql) for table in tables_of(seed, finding.number) if table.name in sql]
    if used:
        rest = f", {sql.removeprefix('WITH ')}" if sql.startswith("WITH ") else f" {sql}"
        sql = f"WITH {', '.join(used)}{rest}"
    zone = finding.settings.zone
    try:
        with connect(host="127.0.0.1", port=trino.port, user="test", timezone=zone) as connection:
            answer = connection.cursor().execute(sql).fetchall()
    except (Error, TrinoQueryError):
        return False
    rows = [tuple(map(_value, row)) for row in answer]
    return same_rows(finding.verdict.actual.rows, rows, finding.query.is_ordered)


def _inlined(table: Table, sql: str) -> str:
    fields = [field for field in FIELDS if field.name == "id" or field.name in sql]
    rows = [row for insert in table.inserts for row in insert]
    selects = []
    for row in rows or [{}]:
        casts = (
            f"CAST({row.get(field.name, NULL).render(Dialect.TRINO)}"
            f" AS {field.type_name(Dialect.TRINO, table.format)})"
            for field in fields
        )
        selects.append(f"ROW({', '.join(casts)})")
    names = ", ".join(field.name for field in fields)
    values = f"SELECT * FROM (VALUES {', '.join(selects)}) LIMIT {len(rows)}"
    return f"{table.name} ({names}) AS ({values})"


def _value(value: Any) -> Any:
    if isinstance(value, datetime):
        epoch = _EPOCH.replace(tzinfo=UTC) if value.tzinfo else _EPOCH
        kind = "instant" if value.tzinfo else "timestamp"
        return Moment(kind, (value - epoch) // timedelta(microseconds=1))
    if isinstance(value, date):
        return Moment("date", (value - _EPOCH.date()).days)
    return plain(list(value.items()) if isinstance(value, dict) else value)
