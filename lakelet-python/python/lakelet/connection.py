"""Connections and cursors, as in DB-API 2.0."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from os import PathLike
from typing import Protocol

from lakelet import _native
from lakelet.errors import InterfaceError, InvalidError, NotSupportedError
from lakelet.result import Result, Row

Parameters = Sequence[object] | Mapping[str, object]
Column = tuple[str, str, None, None, None, None, None]


class Frame(Protocol):
    def __arrow_c_stream__(self) -> object: ...


def connect(
    metastore: str | None = None,
    *,
    config: str | PathLike[str] | None = None,
    settings: Mapping[str, str | int | bool] | None = None,
) -> Connection:
    """Reads the configuration as the command line does, and then `settings`, by dotted keys."""
    pairs = [
        (key, str(value).lower() if isinstance(value, bool) else str(value))
        for key, value in (settings or {}).items()
    ]
    return Connection(_native.Session(metastore, config, pairs))


class Connection:
    """One session. Threads may share it. Each statement commits by itself."""

    def __init__(self, session: _native.Session) -> None:
        self._open_session: _native.Session | None = session
        self._cursor_has_written = False

    def sql(self, statement: str, /, *positional: object, **named: object) -> Result:
        """Runs one statement, or plans it if it is a query. Values are for `?` and for `$name`."""
        return Result(*self._session.execute(statement, [positional], list(named.items())))

    def register(self, name: str, frame: Frame) -> None:
        """Makes a frame's rows a temporary table, in place of any of that name."""
        self._session.register(name, frame)

    def unregister(self, name: str) -> bool:
        """False if no temporary table has that name."""
        return self._session.unregister(name)

    def cursor(self) -> Cursor:
        return Cursor(self)

    def commit(self) -> None:
        self._cursor_has_written = False

    def rollback(self) -> None:
        """Fails if there is anything that it should undo."""
        if self._cursor_has_written:
            self._cursor_has_written = False
            raise NotSupportedError("nothing is rolled back: each statement commits by itself")

    def close(self) -> None:
        """Cancels what other threads are running."""
        session, self._open_session = self._open_session, None
        if session:
            session.close()

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    @property
    def _session(self) -> _native.Session:
        if (session := self._open_session) is None:
            raise InterfaceError("the connection is closed")
        return session


class Cursor:
    """Each thread needs its own."""

    description: list[Column] | None
    rowcount: int
    _rest: Iterator[Row] | None

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.arraysize = 1
        self._is_closed = False
        self._forget()

    def execute(self, statement: str, parameters: Parameters | None = None) -> Cursor:
        self._require_open()
        self._forget()
        if isinstance(parameters, Mapping):
            result = self.connection.sql(statement, **parameters)
        else:
            result = self.connection.sql(statement, *_values(parameters))
        self._count(result.rowcount)
        if result.columns:
            # A check that fails should do so here, even if no one fetches.
            rows = iter(result)
            self._rest = chain(list(islice(rows, 1)), rows)
            self.description = [
                (name, type_name, None, None, None, None, None)
                for name, type_name in zip(result.columns, result.types, strict=True)
            ]
        return self

    def executemany(self, statement: str, rows: Iterable[Parameters]) -> Cursor:
        """An `INSERT ... VALUES (?, ?)` is one commit. Anything else is one for each row."""
        self._require_open()
        self._forget()
        rows, session = list(rows), self.connection._session
        positional = [_values(row) for row in rows if not isinstance(row, Mapping)]
        if (
            positional
            and len(positional) == len(rows)
            and all(positional)
            and session.takes_many_rows(statement)
        ):
            self._count(Result(*session.execute(statement, positional, [])).rowcount)
        else:
            counts = [self.execute(statement, row).rowcount for row in rows]
            self.rowcount = -1 if -1 in counts else sum(counts)
        return self

    def fetchone(self) -> Row | None:
        return next(iter(self.fetchmany(1)), None)

    def fetchmany(self, size: int | None = None) -> list[Row]:
        return self._fetch(self.arraysize if size is None else size)

    def fetchall(self) -> list[Row]:
        return self._fetch(None)

    def setinputsizes(self, sizes: object) -> None:
        """Does nothing, as DB-API allows."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """Does nothing, as DB-API allows."""

    def close(self) -> None:
        self._is_closed = True
        self._forget()

    def __iter__(self) -> Iterator[Row]:
        return iter(self.fetchone, None)

    def __enter__(self) -> Cursor:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def _fetch(self, count: int | None) -> list[Row]:
        self._require_open()
        if self._rest is None:
            raise InterfaceError("the cursor has run no query, or its query has failed")
        # A failure loses rows, and then the rest must not pass for the whole result.
        rest, self._rest = self._rest, None
        rows = list(islice(rest, count))
        self._rest = rest
        return rows

    def _forget(self) -> None:
        self.description = None
        self.rowcount = -1
        self._rest = None

    def _count(self, changed: int) -> None:
        self.rowcount = changed
        self.connection._cursor_has_written |= changed >= 0

    def _require_open(self) -> None:
        if self._is_closed or self.connection._open_session is None:
            raise InterfaceError("the cursor is closed")


def _values(parameters: Sequence[object] | None) -> list[object]:
    if isinstance(parameters, str | bytes):
        raise InvalidError("parameters come in a tuple, a list or a dict, such as (value,)")
    return [] if parameters is None else list(parameters)
