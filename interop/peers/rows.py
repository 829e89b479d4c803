"""Compares Lakelet's rows, which are parsed JSON, with a peer's, which are Python values."""

import math
import struct
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

Row = tuple[Any, ...]


def assert_same_rows(
    actual: Sequence[Row],
    expected: Iterable[Sequence[Any] | Mapping[str, Any]],
    *,
    ordered: bool = False,
) -> None:
    """Fails unless Lakelet's rows (`actual`) are the peer's, counting duplicates.

    Columns are matched by position. The peer's rows may be dicts, as from Arrow's `to_pylist`.
    """
    wanted = [tuple(row.values() if isinstance(row, Mapping) else row) for row in expected]
    if ordered:
        if not _same_items(actual, wanted):
            raise AssertionError(f"rows differ\n{_list('got', actual)}{_list('expected', wanted)}")
        return

    # Sorting only brings likely matches to the front, which keeps the search short.
    missing = sorted(wanted, key=_as_text)
    extra = []
    for row in sorted(actual, key=_as_text):
        match = next((i for i, other in enumerate(missing) if _same_items(row, other)), None)
        if match is None:
            extra.append(row)
        else:
            del missing[match]
    if extra or missing:
        difference = _list("unexpected", extra) + _list("missing", missing)
        raise AssertionError(f"rows differ\n{difference}")


def _same(actual: Any, expected: Any) -> bool:
    """The type of the peer's value decides how Lakelet's JSON is read."""
    match expected, actual:
        case (None | bool(), _) | (_, None | bool()):
            return actual is expected
        case float(), int() | float() | Decimal() | "NaN" | "Infinity" | "-Infinity":
            return _same_float(float(actual), expected)
        case int() | Decimal(), int() | Decimal():
            return bool(actual == expected)
        case (str(), str()) | (date(), date()):
            return bool(actual == expected)
        case bytes() | bytearray(), str():
            return bool(actual == expected.hex())
        case datetime(), str():
            return _in_utc(datetime.fromisoformat(actual)) == _in_utc(expected)
        case date() | time(), str():
            return bool(type(expected).fromisoformat(actual) == expected)
        case dict(), dict():
            return _same_entries(actual, expected.items())
        case list(), dict():  # Arrow gives a map as a list of pairs.
            return _same_entries(actual, expected)
        case tuple(), dict():  # Spark and Trino give a struct as a tuple.
            return _same_items(list(actual.values()), expected)
        case list() | tuple(), list():
            return _same_items(actual, expected)
        case tuple(), tuple():
            return _same_items(actual, expected)
    return False


def _same_items(actual: Sequence[Any], expected: Sequence[Any]) -> bool:
    return len(actual) == len(expected) and all(map(_same, actual, expected))


def _same_entries(actual: dict[str, Any], expected: Iterable[tuple[Any, Any]]) -> bool:
    entries = {str(key): value for key, value in expected}
    return actual.keys() == entries.keys() and all(_same(actual[k], entries[k]) for k in entries)


def _same_float(actual: float, expected: float) -> bool:
    if math.isnan(expected):
        return math.isnan(actual)
    # The last digits of a sum depend on the order of its terms.
    if math.isclose(actual, expected, rel_tol=1e-12):
        return True
    # Peers widen a 32-bit float, while Lakelet prints its shortest form.
    return math.isfinite(expected) and struct.unpack("f", struct.pack("f", actual))[0] == expected


def _in_utc(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _as_text(row: Row) -> list[str]:
    return [str(value) for value in row]


def _list(title: str, rows: Sequence[Row]) -> str:
    return f"{title} ({len(rows)}):\n" + "".join(f"  {row!r}\n" for row in rows[:20])
