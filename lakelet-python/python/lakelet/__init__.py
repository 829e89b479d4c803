"""SQL on Hive, Iceberg, Delta Lake and Paimon tables. Start with `connect`."""

import atexit

from lakelet import _native
from lakelet.connection import Connection, Cursor, connect
from lakelet.errors import (
    AlreadyExistsError,
    ConfigError,
    ConflictError,
    CorruptError,
    DatabaseError,
    DataError,
    DeniedError,
    Error,
    IntegrityError,
    InterfaceError,
    InternalError,
    InvalidError,
    IoError,
    LimitExceededError,
    NotFoundError,
    NotSupportedError,
    OperationalError,
    ProgrammingError,
    SyntaxError,
    UnavailableError,
    UnknownOutcomeError,
    UnsupportedError,
    Warning,
)
from lakelet.result import Result
from lakelet.types import (
    BINARY,
    DATETIME,
    NUMBER,
    ROWID,
    STRING,
    Binary,
    Date,
    DateFromTicks,
    Time,
    TimeFromTicks,
    Timestamp,
    TimestampFromTicks,
)

__all__ = [
    "AlreadyExistsError",
    "BINARY",
    "Binary",
    "ConfigError",
    "ConflictError",
    "Connection",
    "CorruptError",
    "Cursor",
    "DATETIME",
    "DataError",
    "DatabaseError",
    "Date",
    "DateFromTicks",
    "DeniedError",
    "Error",
    "IntegrityError",
    "InterfaceError",
    "InternalError",
    "InvalidError",
    "IoError",
    "LimitExceededError",
    "NUMBER",
    "NotFoundError",
    "NotSupportedError",
    "OperationalError",
    "ProgrammingError",
    "ROWID",
    "Result",
    "STRING",
    "SyntaxError",
    "Time",
    "TimeFromTicks",
    "Timestamp",
    "TimestampFromTicks",
    "UnavailableError",
    "UnknownOutcomeError",
    "UnsupportedError",
    "Warning",
    "apilevel",
    "connect",
    "paramstyle",
    "threadsafety",
]
__version__ = _native.VERSION

apilevel = "2.0"
threadsafety = 2
paramstyle = "qmark"

atexit.register(_native.finish)
