"""Lakelet and DuckDB, each holding the same tables for many queries."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import adbc_driver_manager
import duckdb
import pyarrow as pa
from adbc_driver_flightsql import DatabaseOptions

from peers.duckdb import connect_duckdb
from peers.lakelet import Lakelet
from peers.lakelet_server import start_server
from random_queries.answers import Answer, from_arrow
from random_queries.nodes import Dialect
from random_queries.rules import DUCKDB_MACROS
from random_queries.tables import Table

ZONES = ["UTC", "Asia/Tokyo", "America/New_York", "Asia/Kolkata", "Europe/Berlin"]

OPTIONS = {
    "datafusion.execution.target_partitions": ["1", "1", "3"],
    "datafusion.execution.batch_size": ["1", "2", "3"],
    "datafusion.optimizer.prefer_hash_join": ["false"],
    "datafusion.optimizer.join_reordering": ["false"],
    "lakelet.scan.pruning": ["false"],
}

# Only ends a hang.
_TIMEOUT_SECONDS = "60"

SERVER_LOST = "the server crashed or hung"


@dataclass(frozen=True)
class Settings:
    zone: str = "UTC"
    options: tuple[tuple[str, str], ...] = ()

    def statements(self) -> list[str]:
        zone = [] if self.zone == "UTC" else [f"SET TIME ZONE '{self.zone}'"]
        return zone + [f"SET {key} = {value}" for key, value in self.options]


def random_settings(random: Random) -> Settings:
    chosen = [key for key in OPTIONS if random.random() < 0.35]
    options = tuple((key, random.choice(OPTIONS[key])) for key in chosen)
    return Settings(random.choice(ZONES), options)


class LakeletEngine:
    """A server, with a session for each combination of settings. It is restarted if it is lost."""

    def __init__(self, binary: Path, folder: Path) -> None:
        self._lakelet = Lakelet(binary, folder / "home")
        self._folder = folder
        self._starts = 0
        self._resources = ExitStack()
        self._start()

    def close(self) -> None:
        self._resources.close()

    def create(self, table: Table) -> None:
        for statement in table.statements(Dialect.LAKELET):
            if error := self.ask(statement, Settings()).error:
                raise RuntimeError(f"{statement}\n{error}")

    def ask(self, sql: str, settings: Settings) -> Answer:
        log_size = self._server.log_file.stat().st_size
        try:
            return from_arrow(_execute(self._session(settings), sql))
        except (adbc_driver_manager.Error, pa.ArrowException, OSError) as error:
            message = str(error)
        with self._server.log_file.open(errors="replace") as log:
            log.seek(log_size)
            # All else in the log is JSON.
            printed = " ".join(line.strip() for line in log if not line.startswith("{")).strip()
        if "(DeadlineExceeded;" in message or "(Unavailable;" in message:
            self.close()
            self._start()
            return Answer([], f"{SERVER_LOST}: {printed or message}")
        return Answer([], printed if "panicked" in printed else message)

    def _start(self) -> None:
        self._starts += 1
        folder = self._folder / f"server-{self._starts}"
        self._server = self._resources.enter_context(start_server(self._lakelet, folder))
        self._sessions: dict[Settings, Any] = {}

    def _session(self, settings: Settings) -> Any:
        if settings not in self._sessions:
            timeouts = (DatabaseOptions.TIMEOUT_QUERY, DatabaseOptions.TIMEOUT_FETCH)
            options = {timeout.value: _TIMEOUT_SECONDS for timeout in timeouts}
            session = self._resources.enter_context(self._server.connect(**options))
            for statement in settings.statements():
                _execute(session, statement)
            self._sessions[settings] = session
        return self._sessions[settings]


def _execute(session: Any, sql: str) -> pa.Table:
    # A cursor would prepare the statement first, and so have it planned once more.
    with adbc_driver_manager.AdbcStatement(session.adbc_connection) as statement:
        statement.set_sql_query(sql)
        stream, _ = statement.execute_query()
        with pa.RecordBatchReader.from_stream(stream) as reader:
            return reader.read_all()


class DuckDbEngine:
    def __init__(self, tables: list[Table]) -> None:
        self._tables = tables
        self._zone: str | None = None
        self._start()

    def ask(self, sql: str, settings: Settings) -> Answer:
        try:
            if settings.zone != self._zone:
                self._connection.execute(f"SET TimeZone = '{settings.zone}'")
                self._zone = settings.zone
            return from_arrow(self._connection.execute(sql).to_arrow_table())
        except (duckdb.InternalException, duckdb.FatalException) as error:
            # These can leave the database unusable.
            self._start()
            return Answer([], str(error))
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            return Answer([], str(error))

    @contextmanager
    def unoptimized(self) -> Iterator[None]:
        self._connection.execute("PRAGMA disable_optimizer")
        try:
            yield
        finally:
            self._connection.execute("PRAGMA enable_optimizer")

    def _start(self) -> None:
        self._connection = connect_duckdb()
        self._zone = None
        for statement in ["SET threads = 1", *DUCKDB_MACROS]:
            self._connection.execute(statement)
        for table in self._tables:
            for statement in table.statements(Dialect.DUCKDB):
                self._connection.execute(statement)
