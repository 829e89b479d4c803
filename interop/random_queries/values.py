"""The few values of each type. Tables and literals share them, so that comparisons often hold."""

from random_queries.nodes import Node, Role, Type, escape


def _literal(type_: Type, text: str, duckdb: str | None = None, trino: str | None = None) -> Node:
    duckdb, trino = escape(duckdb or text), escape(trino or text)
    return Node(escape(text), (), Role.EXPRESSION, type_, duckdb, trino)


def _signed(number: object) -> str:
    return f"({number})" if str(number).startswith("-") else str(number)


def _integers(type_: Type, *numbers: int) -> list[Node]:
    # An integer literal is a BIGINT in Lakelet.
    return [_literal(type_, _signed(number), f"({number})::BIGINT") for number in numbers]


def _doubles(type_: Type, *numbers: str) -> list[Node]:
    return [
        _literal(type_, _signed(number) if "e" in number else f"CAST('{number}' AS DOUBLE)")
        for number in numbers
    ]


def _prefixed(type_: Type, keyword: str, *texts: str) -> list[Node]:
    return [_literal(type_, f"{keyword} '{text}'") for text in texts]


def _instants(type_: Type, *texts: str) -> list[Node]:
    return [_literal(type_, f"TIMESTAMPTZ '{text}'", trino=f"TIMESTAMP '{text}'") for text in texts]


DATES = ["2026-01-31", "2026-03-08", "2026-03-09", "2024-02-29", "1999-12-31", "1969-12-31"]

# One does not exist in New York. None happens twice in any zone: DuckDB takes the later of the
# two, and Spark and Trino the earlier.
TIMESTAMPS = [
    "2026-01-31 00:00:00",
    "2026-01-31 23:59:59.999999",
    "2026-03-08 00:00:00",
    "2026-03-08 02:30:00",
    "2024-02-29 12:00:00.5",
    "1999-12-31 20:15:00",
    "1969-12-31 23:59:58.25",
]

TEXTS = ["a", "", "b", "ab", "A", "a b ", "é", "日本語", "1", "-2", "1.5", "a%", "it''s"]

LITERALS: dict[Type, list[Node]] = {
    Type.BOOL: [_literal(Type.BOOL, "true"), _literal(Type.BOOL, "false")],
    Type.INT: _integers(Type.INT, 1, 0, 2, 3, -1, 4, -3, 5),
    Type.DECIMAL: [
        _literal(Type.DECIMAL, _signed(number))
        for number in ["1.0", "0.00", "1.20", "0.1", "-0.5", "2.50", "-2.75", "3.00", "19.99"]
    ],
    Type.DOUBLE: _doubles(
        Type.DOUBLE, "1e0", "0e0", "-0.0", "5e-1", "-2.5e0", "3e0", "NaN", "Infinity", "-Infinity"
    ),
    Type.TEXT: [_literal(Type.TEXT, f"'{text}'") for text in TEXTS],
    Type.BINARY: [
        _literal(Type.BINARY, f"X'{digits}'", f"from_hex('{digits}')")
        for digits in ["61", "", "00", "6162", "ff00", "80"]
    ],
    Type.DATE: _prefixed(Type.DATE, "DATE", *DATES),
    Type.TIMESTAMP: _prefixed(Type.TIMESTAMP, "TIMESTAMP", *TIMESTAMPS),
    Type.INSTANT: _instants(
        Type.INSTANT,
        "2026-01-31 00:00:00+00:00",
        "2026-01-31 00:00:00+09:00",
        "2026-03-08 06:59:59.999999+00:00",
        "2026-03-08 07:00:00+00:00",
        "2026-03-08 00:00:00-05:00",
        "1999-12-31 20:15:00+00:00",
        "2024-06-30 22:30:00.5+00:00",
    ),
    Type.WIDE_INT: _integers(
        Type.WIDE_INT, 1, 0, -1, 128, 2**31 - 1, -(2**31), 2**31, 2**53 + 1, 2**63 - 1, 1 - 2**63
    ),
    Type.WIDE_DOUBLE: _doubles(
        Type.WIDE_DOUBLE, "1e-1", "13.404953999999999e0", "1e-20", "1.5e300", "-3e9", "1e0", "NaN"
    ),
    Type.WIDE_DATE: _prefixed(
        Type.WIDE_DATE, "DATE", "2026-01-31", "0001-01-01", "1582-10-04", "2262-04-12", "9999-12-31"
    ),
    Type.WIDE_TIMESTAMP: _prefixed(
        Type.WIDE_TIMESTAMP,
        "TIMESTAMP",
        "2026-01-31 00:00:00",
        "0001-01-01 00:00:00",
        "1677-01-01 01:02:03.000004",
        "9999-12-31 00:00:00",
        "9999-12-31 23:59:59.999999",
    ),
    Type.WIDE_INSTANT: _instants(
        Type.WIDE_INSTANT,
        "2026-01-31 00:00:00+00:00",
        "0001-01-02 00:00:00+00:00",
        "9999-12-30 23:59:59.999999+00:00",
    ),
    Type.ARRAY: [
        _literal(Type.ARRAY, f"[{items}]", f"[{items}]::BIGINT[]", f"ARRAY[{items}]")
        for items in ["1", "1, 2", "2, 1", "3, NULL, 3", "0, -1, 4, 5"]
    ],
    Type.STRUCT: [
        _literal(
            Type.STRUCT,
            f"{{'a': {a}, 'b': {b}}}",
            f"{{'a': {a}::BIGINT, 'b': {b}}}",
            f"CAST(ROW({a}, {b}) AS ROW(a BIGINT, b VARCHAR))",
        )
        for a, b in [("1", "'a'"), ("1", "''"), ("2", "'é'"), ("CAST(NULL AS BIGINT)", "'b'")]
    ],
    Type.MAP: [
        _literal(Type.MAP, f"MAP {{'a': {a}}}", trino=f"MAP(ARRAY['a'], ARRAY[{a}])")
        for a in ["1", "2", "CAST(NULL AS BIGINT)"]
    ]
    + [_literal(Type.MAP, "MAP {'b': 3, 'c': 0}", trino="MAP(ARRAY['b', 'c'], ARRAY[3, 0])")],
    Type.INEXACT: _doubles(Type.INEXACT, "1e-1"),
}

_NAMES = {
    Type.BOOL: "BOOLEAN",
    Type.INT: "INT",
    Type.DECIMAL: "DECIMAL(9,2)",
    Type.DOUBLE: "DOUBLE",
    Type.TEXT: "VARCHAR",
    Type.DATE: "DATE",
    Type.TIMESTAMP: "TIMESTAMP",
    Type.INSTANT: "TIMESTAMP WITH TIME ZONE",
    Type.WIDE_INT: "BIGINT",
    Type.WIDE_DOUBLE: "DOUBLE",
    Type.WIDE_DATE: "DATE",
    Type.WIDE_TIMESTAMP: "TIMESTAMP",
}

NULLS = {type_: _literal(type_, f"CAST(NULL AS {name})") for type_, name in _NAMES.items()}
