"""Results as plain values that compare the same way whichever engine gave them."""

import math
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from itertools import groupby
from typing import Any

import pyarrow as pa

from peers.rows import Row


@dataclass(frozen=True)
class Moment:
    """A date or a timestamp. Python's own types end with the year 9999, even in other zones."""

    kind: str
    count: int

    def __repr__(self) -> str:
        unit = pa.date32() if self.kind == "date" else pa.timestamp("us")
        return f"{self.kind} {pa.array([self.count], unit).cast(pa.string())[0]}"


@dataclass(frozen=True)
class Answer:
    rows: list[Row]
    error: str | None = None

    def describe(self) -> str:
        if self.error is not None:
            return self.error[:600]
        return f"{len(self.rows)} rows: {_abbreviate(self.rows)}"


def from_arrow(table: pa.Table) -> Answer:
    return Answer(list(zip(*map(_values, table.columns), strict=True)))


def same_rows(left: list[Row], right: list[Row], is_ordered: bool) -> bool:
    if len(left) != len(right):
        return False
    if is_ordered:
        return all(map(_same, left, right))
    return not unmatched(left, right)


def unmatched(rows: list[Row], others: list[Row]) -> list[Row]:
    """The rows that have no partner among the others, counting duplicates."""
    counts, other_counts = Counter(rows), Counter(others)
    spare = list((other_counts - counts).elements())
    extra = []
    for row in (counts - other_counts).elements():
        partner = next((i for i, other in enumerate(spare) if _same(row, other)), None)
        if partner is None:
            extra.append(row)
        else:
            del spare[partner]
    return extra


def plain(value: Any) -> Any:
    """Something hashable, in which NaN equals itself."""
    if isinstance(value, float) and math.isnan(value):
        return "NaN"
    if isinstance(value, dict):
        return tuple(plain(item) for item in value.values())
    if isinstance(value, list | tuple):
        return tuple(plain(item) for item in value)
    return value


def _values(column: pa.ChunkedArray) -> list[Any]:
    if pa.types.is_timestamp(column.type):
        kind = "instant" if column.type.tz else "timestamp"
        counts = column.cast(pa.timestamp("us", column.type.tz), safe=False).cast(pa.int64())
    elif pa.types.is_date32(column.type):
        kind, counts = "date", column.cast(pa.int32())
    else:
        return [plain(value) for value in column.to_pylist()]
    return [None if count is None else Moment(kind, count) for count in counts.to_pylist()]


def _same(left: Any, right: Any) -> bool:
    if isinstance(left, tuple) and isinstance(right, tuple):
        return len(left) == len(right) and all(map(_same, left, right))
    are_numbers = all(isinstance(value, int | float | Decimal) for value in (left, right))
    if are_numbers and (isinstance(left, float) or isinstance(right, float)):
        return math.isclose(left, right, rel_tol=1e-9, abs_tol=1e-12)
    return bool(left == right)


def _abbreviate(rows: list[Row]) -> str:
    runs = [(row, len(list(repeats))) for row, repeats in groupby(rows)]
    texts = [repr(row) + (f" x{count}" if count > 1 else "") for row, count in runs[:8]]
    return " ".join(texts) + (" ..." if len(runs) > 8 else "")
