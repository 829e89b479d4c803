"""The operators, casts and functions that expressions are made of.

In a rule, `$int` is an expression of that type and `$int2` another; `$any` has a type that is drawn
once for the rule. `@compare` is one of `WORDS`. A name that is repeated means the same thing, which
is how a guard stays with what it guards. A rule has a text for DuckDB only where Lakelet follows
another engine by design.
"""

from dataclasses import dataclass

from random_queries.nodes import Type
from random_queries.values import DATES, TIMESTAMPS


@dataclass(frozen=True)
class Rule:
    text: str
    duckdb: str | None = None
    weight: float = 1


WORDS = {
    "compare": ["=", "=", "<>", "<", "<=", ">", ">="],
    "not": ["", "NOT"],
    "connective": ["AND", "OR"],
    "sign": ["+", "-"],
    "extreme": ["least", "greatest"],
    "bound": ["min", "max"],
    "distinct": ["", "", "DISTINCT"],
    "truth": ["TRUE", "FALSE", "UNKNOWN"],
    "count": ["1", "2", "3"],
    "places": ["0", "1"],
    "integer": ["SMALLINT", "INT", "BIGINT"],
    "narrow": ["TINYINT", "SMALLINT", "INT"],
    "like": ["LIKE", "LIKE", "ILIKE"],
    "pattern": ["'a%'", "'%b'", "'_'", "'%'", "''", "'a'", "'%本%'", "'a_%'", "'A%'"],
    "regex": ["'a'", "'a|b'", "'[a-z]+'", "'(ab)*'"],
    "trim": ["trim", "ltrim", "rtrim"],
    "case": ["upper", "lower"],
    "side": ["left", "right"],
    "pad": ["lpad", "rpad"],
    "whole": ["floor", "ceil", "round"],
    "key": ["'a'", "'b'", "'z'"],
    "date_part": ["year", "quarter", "month", "week", "day", "doy"],
    "time_part": ["year", "month", "day", "hour", "minute"],
    "date_unit": ["year", "quarter", "month", "week"],
    "time_unit": ["year", "month", "week", "day", "hour", "minute", "second"],
    "days": ["'1' DAY", "'30' DAY", "'1' MONTH", "'1' YEAR"],
    "hours": ["'1' HOUR", "'25' HOUR", "'90' MINUTE", "'1' SECOND"],
    "zone": ["'UTC'", "'Asia/Tokyo'", "'America/New_York'"],
    "date_text": [f"'{text}'" for text in DATES],
    "timestamp_text": [f"'{text}'" for text in TIMESTAMPS],
    "spread": ["stddev_samp", "stddev_pop", "var_samp", "var_pop"],
}

# DuckDB divides decimals as doubles, so its side of an exact quotient is worked out in integers.
DUCKDB_MACROS = [
    "CREATE MACRO cents(x) AS CAST(CAST(x AS DECIMAL(9,2)) * 100::DECIMAL(20,0) AS HUGEINT)",
    """CREATE MACRO rounded_quotient(n, d) AS
       CAST(sign(n) * sign(d) * ((2 * abs(n) + abs(d)) // (2 * abs(d))) AS DECIMAL(24,0))""",
    """CREATE MACRO whole_number(s) AS
       CASE WHEN regexp_full_match(trim(s), '[+-]?[0-9]+') THEN s END""",
]

# These give a value of whatever type `$any` is.
CHOICES = [
    Rule("CASE WHEN $bool THEN $any ELSE $any2 END", weight=2),
    Rule("CASE WHEN $bool THEN $any END"),
    Rule("CASE WHEN $bool THEN $any WHEN $bool2 THEN $any2 END", weight=0.5),
    Rule("CASE $int WHEN $int2 THEN $any ELSE $any2 END", weight=0.5),
    Rule("coalesce($any, $any2)", weight=2),
    Rule("ifnull($any, $any2)", weight=0.5),
    Rule("if($bool, $any, $any2)", weight=0.5),
]

ORDERED_CHOICES = [Rule("nullif($any, $any2)"), Rule("@extreme($any, $any2)")]

_PREDICATES = [
    Rule("($any @compare $any2)", weight=24),
    Rule("($bool @connective $bool2)", weight=16),
    Rule("(NOT $bool)", weight=4),
    Rule("($any IS @not NULL)", weight=5),
    Rule("($any IS @not DISTINCT FROM $any2)", weight=3),
    Rule("($any @not BETWEEN $any2 AND $any3)", weight=2),
    Rule("($any @not IN ($any2, $any3))", weight=2),
    Rule("($int @not IN (1, 2, 3, 4))"),
    Rule("($int @not IN (0, @count, NULL))"),
    Rule("($text @not IN ('a', '', 'é', '1'))"),
    Rule("($double @not IN (0e0, 1e0, 3e0, CAST('NaN' AS DOUBLE)))", weight=0.5),
    Rule("($bool IS @not @truth)", weight=2),
    # Precedence.
    Rule("($any IS @not DISTINCT FROM $any2 @connective $bool)"),
    Rule("(NOT $int @compare $int2 OR $bool AND $bool2)"),
    Rule("($int + $int2 * 2 @not BETWEEN 0 AND 4 AND $bool)"),
    # Types that meet.
    Rule("($int @compare $decimal)"),
    Rule("($int @compare $double)"),
    Rule("($decimal @compare $double)"),
    Rule("($decimal @compare $wide_double)", weight=0.5),
    Rule("($wide_date @compare $wide_timestamp)"),
    Rule("($timestamp @compare $instant)"),
    Rule("($date @compare $instant)"),
    Rule("($wide_date @compare @date_text)"),
    Rule("($wide_timestamp @compare @timestamp_text)"),
    Rule("($instant @compare @timestamp_text)"),
    Rule("(CAST($wide_timestamp AS TIME) @compare TIME '12:00:00')", weight=0.5),
    # Guards.
    Rule("($int <> 0 AND $int2 / $int > 1)", "($int <> 0 AND $int2 // $int > 1)", 2),
    Rule("($int = 0 OR $int2 % $int = 0)"),
    Rule(
        "($text IN ('1', '-2') AND CAST($text AS INT) @compare $int)",
        "($text IN ('1', '-2') AND TRY_CAST($text AS INT) @compare $int)",
    ),
    Rule("($text @not @like @pattern)", weight=3),
    Rule("($text @not SIMILAR TO @regex)", weight=0.5),
    Rule("regexp_like($text, @regex)", "regexp_matches($text, @regex)", 0.5),
    Rule("starts_with($text, $text2)"),
    Rule("isnan($double)", weight=0.5),
    Rule("CAST($int AS BOOLEAN)", weight=0.5),
    Rule("($array IS @not NULL)", weight=0.3),
    Rule("($struct IS @not NULL)", weight=0.3),
    Rule("($map IS @not NULL)", weight=0.3),
]

RULES: dict[Type, list[Rule]] = {
    Type.BOOL: _PREDICATES,
    Type.INT: [
        Rule("($int @sign $int2)", weight=8),
        Rule("($int * CAST($int2 AS BIGINT))", weight=2),
        Rule("(-$int)"),
        Rule("abs($int)"),
        Rule("($int / @count)", "($int // @count::BIGINT)"),
        Rule("($int % @count)", "($int % @count::BIGINT)"),
        Rule("($int / nullif($int2, 0))", "($int // nullif($int2, 0))"),
        Rule(
            "CASE WHEN $int <> 0 THEN $int2 / $int ELSE $int3 END",
            "CASE WHEN $int <> 0 THEN $int2 // $int ELSE $int3 END",
        ),
        Rule("CASE WHEN $int = 0 THEN NULL ELSE $int2 % $int END"),
        Rule("CAST($int AS BIGINT)"),
        Rule("CAST($bool AS INT)"),
        Rule("CAST($decimal AS BIGINT)", "CAST(trunc($decimal) AS BIGINT)"),
        Rule("TRY_CAST($double AS @integer)", "TRY_CAST(trunc($double) AS @integer)"),
        Rule("TRY_CAST($text AS @integer)", "TRY_CAST(whole_number($text) AS @integer)"),
        Rule("length($text)"),
        Rule("strpos($text, $text2)", weight=0.5),
        Rule("($date - $date2)"),
        Rule("extract(@date_part FROM $wide_date)"),
        Rule("extract(@time_part FROM $wide_timestamp)"),
        Rule("extract(@time_part FROM $instant)"),
        Rule("($array)[@count]"),
        Rule("array_length($array)", weight=0.5),
        Rule("($struct)['a']"),
        Rule("($map)[@key]"),
        Rule("CAST(cardinality($map) AS BIGINT)", weight=0.3),
    ],
    Type.DECIMAL: [
        Rule("($decimal @sign $decimal2)", weight=3),
        Rule("($decimal @sign $int)"),
        Rule("(CAST($decimal AS DECIMAL(9,2)) * CAST($decimal2 AS DECIMAL(9,2)))"),
        # The quotient's scale is 2 + 9 + 1.
        Rule(
            "(CAST($decimal AS DECIMAL(9,2)) / nullif(CAST($decimal2 AS DECIMAL(9,2)), 0))",
            "(rounded_quotient(cents($decimal) * 1000000000000, nullif(cents($decimal2), 0))"
            " * 0.000000000001)",
        ),
        Rule("($decimal % 0.75)", weight=0.5),
        Rule("(-$decimal)"),
        Rule("abs($decimal)"),
        Rule("round($decimal, @places)"),
        Rule("@whole($decimal)"),
        Rule("CAST($decimal AS DECIMAL(12,@places))"),
        Rule("TRY_CAST($decimal AS DECIMAL(3,2))", weight=0.5),
        Rule("CAST($int AS DECIMAL(12,2))"),
        Rule("TRY_CAST($text AS DECIMAL(5,2))"),
        Rule("TRY_CAST($double AS DECIMAL(12,4))"),
        Rule("coalesce($decimal, $int)"),
    ],
    Type.DOUBLE: [
        Rule("($double @sign $double2)", weight=2),
        Rule("($double * $double2)"),
        Rule("($double @sign $int)"),
        Rule("($double / 2)"),
        Rule("($double / 0e0)", weight=0.5),
        Rule("(-$double)"),
        Rule("abs($double)"),
        Rule("@whole($double)"),
        Rule("CAST($int AS DOUBLE)"),
        Rule("CAST($double AS REAL)"),
        Rule("coalesce($double, $int)"),
    ],
    Type.TEXT: [
        Rule("($text || $text2)", weight=2),
        Rule("concat($text, $text2)"),
        Rule("concat_ws('-', $text, $text2)", weight=0.5),
        Rule("@case($text)"),
        Rule("@trim($text)"),
        Rule("substr($text, @count)"),
        Rule("substr($text, -1)", weight=0.5),
        Rule("substring($text FROM @count FOR @places)"),
        Rule("@side($text, @count)"),
        Rule("@pad($text, @count, '*')"),
        Rule("replace($text, 'a', $text2)"),
        Rule("reverse($text)", weight=0.5),
        Rule("repeat($text, 2)", weight=0.5),
        Rule("split_part($text, ' ', 1)", weight=0.5),
        Rule("md5($text)", weight=0.3),
        Rule("CAST($wide_int AS VARCHAR)"),
        Rule("CAST($bool AS VARCHAR)", weight=0.5),
        Rule("CAST(CAST($decimal AS DECIMAL(14,2)) AS VARCHAR)"),
        # Text would show the sign of a zero or a NaN, which a group or a sort does not keep.
        Rule(
            "CASE WHEN $wide_double <> 0 AND NOT isnan($wide_double)"
            " THEN CAST(CAST($wide_double AS DOUBLE) AS VARCHAR) END"
        ),
        Rule("CAST($wide_date AS VARCHAR)"),
        Rule("CAST($wide_timestamp AS VARCHAR)"),
        Rule("CAST($instant AS VARCHAR)", weight=0.5),
        Rule("($struct)['b']"),
    ],
    Type.DATE: [
        Rule("($date @sign INTERVAL @days)", "CAST($date @sign INTERVAL @days AS DATE)", 2),
        Rule("($date @sign @count)"),
        Rule("CAST($timestamp AS DATE)"),
        Rule("CAST($instant AS DATE)", weight=2),
        Rule("CAST(date_trunc('@date_unit', $date) AS DATE)"),
        Rule("last_day($date)", weight=0.5),
        Rule("CAST(@date_text AS DATE)", weight=0.5),
    ],
    Type.TIMESTAMP: [
        Rule("($timestamp @sign INTERVAL @days)"),
        Rule("($timestamp @sign INTERVAL @hours)"),
        Rule("($date @sign INTERVAL @hours)"),
        Rule("CAST($date AS TIMESTAMP)"),
        Rule("CAST($instant AS TIMESTAMP)", weight=2),
        Rule("CAST($instant AT TIME ZONE @zone AS TIMESTAMP)"),
        Rule("date_trunc('@time_unit', $timestamp)"),
        Rule("coalesce($timestamp, @timestamp_text)", weight=0.5),
    ],
    Type.INSTANT: [
        Rule("($instant @sign INTERVAL @hours)"),
        Rule("CAST($timestamp AS TIMESTAMP WITH TIME ZONE)"),
        Rule("CAST($date AS TIMESTAMP WITH TIME ZONE)"),
        Rule("CAST(@timestamp_text AS TIMESTAMP WITH TIME ZONE)", weight=0.5),
        Rule("date_trunc('@time_unit', $instant)"),
    ],
    Type.WIDE_INT: [
        Rule("$int", weight=2),
        Rule("TRY_CAST($wide_int AS @narrow)", weight=2),
        Rule("($wide_int / @count)", "($wide_int // @count::BIGINT)"),
        Rule("CASE WHEN $wide_int BETWEEN -1000 AND 1000 THEN CAST($wide_int AS INT) * 1000 END"),
        Rule("TRY_CAST($wide_double AS BIGINT)", "TRY_CAST(trunc($wide_double) AS BIGINT)"),
        Rule("($wide_date - $wide_date2)"),
    ],
    Type.WIDE_DOUBLE: [
        Rule("CAST($double AS DOUBLE)", weight=2),
        Rule("(-$wide_double)"),
        Rule("CAST($wide_int AS DOUBLE)"),
        Rule("CAST(CAST($decimal AS DECIMAL(14,2)) AS DOUBLE)"),
    ],
    Type.WIDE_DATE: [
        Rule("$date", weight=3),
        Rule("CAST($wide_timestamp AS DATE)"),
        Rule("CAST(CAST($wide_date AS VARCHAR) AS DATE)"),
    ],
    Type.WIDE_TIMESTAMP: [
        Rule("$timestamp", weight=3),
        Rule("CAST($wide_date AS TIMESTAMP)"),
        Rule("TRY_CAST(CAST($wide_timestamp AS VARCHAR) AS TIMESTAMP)"),
        Rule("date_trunc('@time_unit', $wide_timestamp)"),
        Rule("coalesce($wide_timestamp, $wide_date)"),
    ],
    Type.WIDE_INSTANT: [Rule("$instant", weight=3)],
    Type.ARRAY: [Rule("[CAST($int AS BIGINT), $int2]", weight=3)],
    Type.STRUCT: [Rule("{'a': CAST($int AS BIGINT), 'b': $text}", weight=3)],
    Type.INEXACT: [
        Rule("sqrt(abs($int))"),
        Rule("ln(abs($decimal) + 1)"),
        Rule("exp($int % 5)"),
        Rule("power($decimal, @count)"),
        Rule("(CAST($double AS DOUBLE) / nullif($double2, 0))"),
        Rule("(CAST($double AS DOUBLE) * $decimal)"),
        Rule("($wide_double @sign $wide_double2)"),
    ],
}

# `$over` is where FILTER and OVER go.
ORDERED_AGGREGATES = [Rule("@bound($any)$over", weight=3)]

AGGREGATES: dict[Type, list[Rule]] = {
    Type.BOOL: [Rule("bool_and($bool)$over"), Rule("bool_or($bool)$over")],
    Type.INT: [
        Rule("count(*)$over", weight=4),
        Rule("count(@distinct $any)$over", weight=3),
        Rule("sum(@distinct $int)$over", "CAST(sum(@distinct $int)$over AS BIGINT)", 4),
    ],
    Type.DECIMAL: [
        # Beside a sum of 38 digits, DuckDB alone drops the places of other decimals.
        Rule("CAST(sum(@distinct $decimal)$over AS DECIMAL(18,4))", weight=3),
        Rule(
            "avg(CAST($decimal AS DECIMAL(9,2)))$over",
            "(rounded_quotient(sum(cents($decimal))$over * 10000, count($decimal)$over)"
            " * 0.000001)",
            2,
        ),
    ],
    Type.DOUBLE: [Rule("sum($double)$over", weight=2), Rule("floor(avg(@distinct $int)$over)")],
    Type.INEXACT: [
        Rule("avg($int)$over", weight=2),
        Rule("avg($double)$over"),
        Rule("@spread($int)$over"),
    ],
}

# These fail on some values, and then Lakelet must fail too.
UNGUARDED = [
    Rule("($wide_int @sign $wide_int2)", weight=2),
    Rule("($wide_int * $int)"),
    Rule("CAST($wide_int AS @narrow)"),
    Rule("(TRY_CAST($wide_int AS INT) + CAST($int AS INT))"),
    Rule("CAST($double AS INT)", "CAST(trunc($double) AS INT)"),
    Rule("CAST($decimal AS DECIMAL(3,2))"),
    Rule("CAST($text AS DECIMAL(5,2))"),
    Rule("CAST($text AS DATE)", weight=0.3),
    Rule(
        "CAST($text AS INT)",
        "CAST(CASE WHEN $text IS NOT NULL THEN coalesce(whole_number($text), 'x') END AS INT)",
    ),
    Rule(
        "($int / $int2)",
        "CASE WHEN $int2 = 0 AND $int IS NOT NULL THEN error('zero') ELSE $int // $int2 END",
    ),
    Rule(
        "($decimal % $int)",
        "CASE WHEN $int = 0 AND $decimal IS NOT NULL THEN error('zero') ELSE $decimal % $int END",
    ),
]
