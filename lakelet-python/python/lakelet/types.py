"""The type objects and constructors of DB-API 2.0."""

from datetime import date, datetime, time


class TypeGroup:
    """Equals the name of each of its types, as a cursor's `description` has it."""

    def __init__(self, *names: str) -> None:
        self._names = names

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, str) and other.split("(")[0] in self._names)

    def __hash__(self) -> int:
        return hash(self._names)


STRING = TypeGroup("string")
BINARY = TypeGroup("binary")
NUMBER = TypeGroup("tinyint", "smallint", "int", "bigint", "float", "double", "decimal")
DATETIME = TypeGroup("date", "time", "timestamp", "timestamp with time zone")
ROWID = TypeGroup()

Binary = bytes
Date = date
Time = time
Timestamp = datetime
DateFromTicks = date.fromtimestamp
TimestampFromTicks = datetime.fromtimestamp


def TimeFromTicks(ticks: float) -> time:
    return datetime.fromtimestamp(ticks).time()
