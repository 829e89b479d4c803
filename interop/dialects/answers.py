"""Compares what an engine and Lakelet answer to one query, both as Python values."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa
from adbc_driver_manager import Error as Refusal

from peers.rows import Row
from peers.spark import Spark

Answer = Sequence[Row] | Exception


@dataclass
class Tally:
    same: list[str] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)
    different: dict[str, str] = field(default_factory=dict)

    def add(self, sql: str, ours: Answer, theirs: Answer) -> None:
        if isinstance(ours, Exception):
            if "internal" in str(ours).lower() or "panic" in str(ours):
                self.different[sql] = str(ours)
            elif not isinstance(theirs, Exception):
                self.refused[sql] = str(ours)
        elif not isinstance(theirs, Exception) and _same_rows(sql, ours, theirs):
            self.same.append(sql)
        else:
            self.different[sql] = f"{ours!r:.300}, not {theirs!r:.300}"

    @property
    def share(self) -> float:
        """Of the queries that the engine answers."""
        return len(self.same) / (len(self.same) + len(self.refused) + len(self.different))


def attempt(ask: Callable[[str], Sequence[Row]], sql: str) -> Answer:
    try:
        return ask(sql)
    except Exception as error:
        return error


def of_lakelet(connection: Any, sql: str) -> Answer:
    with connection.cursor() as cursor:
        try:
            cursor.execute(sql)
            return rows_of(cursor.fetch_arrow_table())
        except (Refusal, OSError, pa.ArrowException) as error:
            return error


def of_spark(spark: Spark, sql: str) -> list[Row]:
    return rows_of(spark.session.sql(sql).toArrow())


def rows_of(table: pa.Table) -> list[Row]:
    return list(zip(*([_plain(value) for value in column] for column in table), strict=True))


def _plain(value: Any) -> Any:
    """As Trino's client gives it: a map is a dict, and a struct a tuple."""
    if not value.is_valid:
        return None
    if pa.types.is_map(value.type):
        return {_hashable(_plain(entry[0])): _plain(entry[1]) for entry in value.values}
    if pa.types.is_struct(value.type):
        return tuple(_plain(value[place]) for place in range(len(value)))
    if pa.types.is_list(value.type):
        return [_plain(element) for element in value.values]
    plain = value.as_py()
    if isinstance(plain, pa.MonthDayNano) and not plain.months:
        return timedelta(days=plain.days, microseconds=plain.nanoseconds // 1000)
    return plain


def _hashable(key: Any) -> Any:
    return tuple(key) if isinstance(key, list) else key


def _same_rows(sql: str, ours: Sequence[Row], theirs: Sequence[Row]) -> bool:
    if not _has_any_order(sql):
        return _same(ours, theirs)
    unmatched = list(theirs)
    for row in ours:
        twins = [place for place, other in enumerate(unmatched) if _same(row, other)]
        if not twins:
            return False
        del unmatched[twins[0]]
    return not unmatched


def _has_any_order(sql: str) -> bool:
    """Groups come out as their threads finish, unless the outermost query sorts them."""
    outermost, removed = sql.upper(), 1
    while removed:
        outermost, removed = re.subn(r"\([^()]*\)", "", outermost)
    return bool(re.search("(GROUP|PARTITION) BY", sql.upper())) and "ORDER BY" not in outermost


def _same(ours: Any, theirs: Any) -> bool:
    match ours, theirs:
        case float(), float():
            both_nan = math.isnan(ours) and math.isnan(theirs)
            return both_nan or math.isclose(ours, theirs, rel_tol=1e-12) or _in_32(ours, theirs)
        case Decimal(), Decimal():
            return ours.as_tuple().exponent == theirs.as_tuple().exponent and ours == theirs
        case datetime(), datetime():
            return _instant(ours) == _instant(theirs)
        case dict(), dict():
            return ours.keys() == theirs.keys() and all(_same(ours[k], theirs[k]) for k in ours)
        case (list(), list()) | (tuple(), tuple()):
            return _all_same(ours, theirs)
    return isinstance(theirs, type(ours)) and bool(ours == theirs)


def _all_same(ours: Sequence[Any], theirs: Iterable[Any]) -> bool:
    others = list(theirs)
    return len(ours) == len(others) and all(map(_same, ours, others))


def _in_32(ours: float, theirs: float) -> bool:
    """Trino's client reads a REAL from its shortest digits."""
    return bool(ours == pa.scalar(theirs).cast(pa.float32(), safe=False).as_py())


def _instant(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
