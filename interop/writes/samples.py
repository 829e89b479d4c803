"""Rows of every type, and odd partition values: as Lakelet's SQL, and as a peer should see them."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from peers.rows import Row

FORMATS = ["parquet", "iceberg", "delta", "paimon"]


@dataclass(frozen=True)
class Sample:
    """A table whose first column, `id`, numbers the rows from 1."""

    columns: dict[str, str]
    literals: list[Sequence[str]]
    values: list[Row]
    partition_keys: Sequence[str] = ()

    @property
    def rows(self) -> list[Row]:
        return [(number, *row) for number, row in enumerate(self.values, 1)]

    @property
    def rows_and_copies(self) -> list[Row]:
        return self.rows + [(number + 100, *rest) for number, *rest in self.rows]

    def write(self, table: str, options: str, constraint: str = "") -> list[str]:
        columns = ", ".join(f"{name} {kind}" for name, kind in self.columns.items())
        keys = f"PARTITIONED BY ({', '.join(self.partition_keys)})" if self.partition_keys else ""
        rows = ", ".join(f"({n}, {', '.join(row)})" for n, row in enumerate(self.literals, 1))
        return [
            f"CREATE TABLE {table} (id INT, {columns} {constraint}) {keys} WITH ({options})",
            f"INSERT INTO {table} VALUES {rows}",
        ]

    def copy(self, table: str) -> str:
        """The statement with which any engine turns `rows` into `rows_and_copies`."""
        return f"INSERT INTO {table} SELECT id + 100, {', '.join(self.columns)} FROM {table}"


def _quoted(*values: Any) -> list[tuple[str, Any]]:
    return [("'" + str(value).replace("'", "''") + "'", value) for value in values]


_MOMENT, _EVE = datetime(2024, 2, 29, 1, 2, 3, 456000), datetime(1969, 12, 31, 23, 59, 59, 999000)
_TYPES: dict[str, tuple[str, list[tuple[str, Any]]]] = {
    "i8": ("TINYINT", _quoted(-128, 127)),
    "i16": ("SMALLINT", _quoted(-32768, 32767)),
    "i32": ("INT", _quoted(-(2**31), 2**31 - 1)),
    "i64": ("BIGINT", _quoted(-(2**63), 2**63 - 1)),
    "f32": ("FLOAT", _quoted(-1.5, 0.125)),
    "f64": ("DOUBLE", _quoted(0.30000000000000004, -1e300)),
    "nan": ("DOUBLE", [("'NaN'", math.nan), ("'-Infinity'", -math.inf)]),
    "ok": ("BOOLEAN", [("false", False), ("true", True)]),
    # delta-rs cannot write a negative decimal as a partition's value.
    "d5": ("DECIMAL(5,2)", _quoted(Decimal("999.99"), Decimal("0.01"))),
    "d18": ("DECIMAL(18,0)", _quoted(Decimal(-(10**18) + 1), Decimal(128))),
    "d38": ("DECIMAL(38,10)", _quoted(Decimal(f"-{'9' * 28}.{'9' * 10}"), Decimal("1.5"))),
    "s": ("STRING", _quoted("", 'é, "😀" ' * 20)),
    "v": ("VARCHAR(3)", _quoted("a", "ééé")),
    "c": ("CHAR(2)", _quoted("ab", "cd")),
    "bin": ("BINARY", [("X'00ff0a'", b"\x00\xff\n"), ("X'61'", b"a")]),
    "utf8": ("BINARY", [("X'c3a9'", "é".encode()), ("X'62'", b"b")]),
    "d": ("DATE", _quoted(date(1901, 1, 1), date(9999, 12, 31))),
    "ms": ("TIMESTAMP", _quoted(_EVE, _MOMENT)),
    "us": ("TIMESTAMP", _quoted(*(t.replace(microsecond=999999) for t in (_EVE, _MOMENT)))),
    "tz": ("TIMESTAMPTZ", _quoted(_EVE.replace(tzinfo=UTC), _MOMENT.replace(tzinfo=UTC))),
    "items": ("ARRAY<INT>", [("[1, NULL]", [1, None]), ("[]", [])]),
    "m": ("MAP<STRING, INT>", [("MAP {'a': 1, 'b': NULL}", {"a": 1, "b": None}), ("MAP {}", {})]),
    # Java Paimon 0.9 cannot read a decimal inside a row.
    "r": (
        "STRUCT<x: INT, y: ARRAY<STRING>>",
        [("{x: 1, y: ['a']}", (1, ["a"])), ("{x: NULL, y: ['b', 'c']}", (None, ["b", "c"]))],
    ),
}


def _sample(types: dict[str, tuple[str, list[tuple[str, Any]]]], *, as_keys: bool) -> Sample:
    """Ends with a row of NULLs."""
    rows = list(zip(*([*cells, ("NULL", None)] for _, cells in types.values()), strict=True))
    return Sample(
        columns={name: kind for name, (kind, _) in types.items()},
        literals=[[literal for literal, _ in row] for row in rows],
        values=[tuple(value for _, value in row) for row in rows],
        partition_keys=list(types) if as_keys else [],
    )


def types(without: Collection[str] = ()) -> Sample:
    return _sample({k: v for k, v in _TYPES.items() if k not in without}, as_keys=False)


def typed_keys(*more: str) -> Sample:
    return _sample({k: _TYPES[k] for k in ["i64", "ok", "d5", "d", *more]}, as_keys=True)


def odd_keys(*more: str) -> Sample:
    odd = ["a b", "a+b", "a/b", "100%", "a%2Fb", "x#y?", "k={v}", "it's:\"\\", "null", *more]
    return _sample({"p": ("STRING", _quoted(*odd))}, as_keys=True)
