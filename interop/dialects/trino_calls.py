"""Calls of Trino's functions, with ordinary values, edges and NULLs."""

import re
from collections.abc import Iterator

from dialects.answers import Tally
from peers.trino import Trino

# The first of each is ordinary. A call is made with all of those, and then with each other in turn.
VALUES = {
    "int": ["7", "0", "-3", "BIGINT '-9223372036854775808'", "CAST(NULL AS integer)"],
    "few": ["2", "0", "-1", "9", "CAST(NULL AS integer)"],
    "real": ["0.6e0", "-2.5e0", "0e0", "nan()", "infinity()", "CAST(NULL AS double)"],
    "number": ["2.5e0", "-12.55", "7", "nan()", "CAST(NULL AS double)"],
    "text": ["'Hello, wörld'", "''", "' a😀b '", "CAST(NULL AS varchar)"],
    "part": ["'l'", "''", "'zz'", "CAST(NULL AS varchar)"],
    "pattern": ["'(l+)(o)?'", "''", r"'\w+'", "'['", "CAST(NULL AS varchar)"],
    "bytes": ["X'00ff10'", "X''", "CAST(NULL AS varbinary)"],
    "list": [
        "ARRAY[3, 1, 2, 1]",
        "ARRAY[2, NULL]",
        "CAST(ARRAY[] AS array(int))",
        "CAST(NULL AS array(int))",
    ],
    "map": [
        "map(ARRAY['a', 'b'], ARRAY[1, 2])",
        "map(ARRAY['a'], ARRAY[CAST(NULL AS int)])",
        "CAST(NULL AS map(varchar, int))",
    ],
    "time": [
        "TIMESTAMP '2024-02-29 13:45:56.789'",
        "TIMESTAMP '1969-12-31 23:59:59.999'",
        "DATE '2021-01-03'",
        "TIMESTAMP '2024-03-31 01:30:00 Europe/Berlin'",
        "CAST(NULL AS timestamp)",
    ],
    "unit": ["'month'", "'day'", "'week'", "'quarter'", "'HOUR'", "'millisecond'", "'eon'"],
    "json": [
        """'{"a": [1, "x", null], "b": {"c": 1.50}}'""",
        "'[1, 2.5, true]'",
        "'7'",
        "'{'",
        "CAST(NULL AS varchar)",
    ],
    "path": ["'$.a[1]'", "'$'", "'$.b'", "'$.b.c'", "'$.a[2]'", "'$[0]'", "'$.z'"],
    "url": [
        "'https://u@a.org:81/p%20q/?k=v+w&e=#top'",
        "'a.org/p'",
        "'not a url'",
        "CAST(NULL AS varchar)",
    ],
}

# Each shape, and the functions that are called so.
SHAPES = {
    "()": "e pi nan infinity current_timezone",
    "({real})": """acos asin atan cbrt cos cosh degrees exp is_finite is_infinite is_nan ln log10
        log2 radians sin
        sinh sqrt tan tanh human_readable_seconds to_ieee754_64 from_unixtime""",
    "({number})": "abs ceil ceiling floor round sign truncate format_number typeof",
    "({number}, {few})": "round truncate mod pow power greatest least",
    "({real}, {real})": "atan2 log mod power greatest least",
    "({int})": "abs bitwise_not chr to_big_endian_64 to_big_endian_32 from_unixtime_nanos",
    "({int}, {few})": """bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift
        mod
        bitwise_right_shift_arithmetic repeat""",
    "({int}, 8)": "bit_count",
    "({text})": """length lower upper ltrim rtrim trim reverse soundex normalize to_utf8 url_encode
        url_decode
        luhn_check word_stem""",
    "({text}, {part})": """concat ltrim rtrim trim replace split starts_with strpos
        levenshtein_distance
        hamming_distance greatest""",
    "({text}, {few})": "substr substring",
    "({text}, {few}, {few})": "substr substring",
    "({text}, {part}, {few})": "split split_part strpos",
    "({text}, {few}, {part})": "lpad rpad",
    "({text}, {part}, 'xy')": "replace translate concat_ws",
    "({text}, {pattern})": """regexp_count regexp_extract regexp_extract_all regexp_like
        regexp_position
        regexp_replace regexp_split""",
    "({text}, {pattern}, {few})": "regexp_extract regexp_extract_all regexp_position",
    "({text}, {pattern}, '<$1>')": "regexp_replace",
    "({bytes})": """crc32 md5 sha1 sha256 sha512 xxhash64 murmur3 spooky_hash_v2_32
        spooky_hash_v2_64 to_base32
        to_base64 to_base64url to_hex from_utf8 length reverse from_big_endian_32""",
    "({bytes}, {bytes})": "hmac_md5 hmac_sha1 hmac_sha256 hmac_sha512 concat",
    "({list})": "array_distinct array_histogram array_max array_min array_sort cardinality reverse",
    "({list}, {list})": """array_except array_intersect array_union arrays_overlap concat
        contains_sequence zip""",
    "({list}, {few})": """array_position array_remove combinations contains element_at ngrams
        trim_array""",
    "({list}, {few}, {few})": "slice",
    "({list}, x -> x > 1)": "all_match any_match none_match filter transform",
    "({list}, {part})": "array_join",
    "({map})": "cardinality map_entries map_keys map_values",
    "({map}, (k, v) -> v > 1)": "map_filter transform_values",
    "({time})": """date day day_of_month day_of_week day_of_year dow doy hour last_day_of_month
        millisecond minute
        month quarter second to_iso8601 to_unixtime week week_of_year year year_of_week yow
        timezone_hour
        timezone_minute""",
    "({unit}, {time})": "date_trunc",
    "({unit}, {few}, {time})": "date_add",
    "({unit}, {time}, TIMESTAMP '2025-01-31 00:00:00')": "date_diff",
    "({time}, 'Asia/Kolkata')": "at_timezone with_timezone",
    "({json})": "is_json_scalar json_array_length json_parse",
    "({json}, {path})": "json_extract json_extract_scalar json_size",
    "({json}, {few})": "json_array_contains json_array_get",
    "({url})": """url_extract_fragment url_extract_host url_extract_path url_extract_port
        url_extract_protocol
        url_extract_query""",
    "({few}, 10, 1.96)": "wilson_interval_lower wilson_interval_upper",
    "(1, 2, {real})": "normal_cdf inverse_normal_cdf beta_cdf inverse_beta_cdf",
    "({few}, {few})": "sequence",
}

OTHERS = """
array_join({list}, '-', 'n')
array_max(ARRAY[{real}, 1e0])
array_sort(ARRAY[{real}, 1e0])
codepoint('😀')
to_base({few}, {few})
array_sort({list}, (a, b) -> sign(coalesce(b, 0) - coalesce(a, 0)))
cosine_similarity(map(ARRAY['a', 'b'], ARRAY[{real}, 1e0]), map(ARRAY['a'], ARRAY[2e0]))
date_format({time}, '%Y-%m-%d %H:%i:%s.%f %a %b %e %j %p %W %y %%')
date_parse('29/02/2024 13:45', '%d/%m/%Y %H:%i')
date_parse({text}, '%Y')
element_at({map}, 'b')
flatten(ARRAY[{list}, ARRAY[5]])
format('%s and %05d', {text}, {few})
format_datetime({time}, 'yyyy-MM-dd''T''HH:mm:ss.SSS EEE MMM')
from_base({part}, 36)
from_base32(to_base32({bytes}))
from_base64(to_base64({bytes}))
from_base64url(to_base64url({bytes}))
from_big_endian_64(to_big_endian_64({int}))
from_hex({part})
from_hex('0aFF')
from_ieee754_32(to_ieee754_32(CAST({real} AS real)))
from_ieee754_64(to_ieee754_64({real}))
from_iso8601_date('2024-02-29')
from_iso8601_date('2024-W09')
from_iso8601_timestamp('2024-02-29T13:45:56.789+02:00')
from_iso8601_timestamp({text})
json_format(CAST({list} AS json))
json_format(CAST({map} AS json))
CAST(json_parse({json}) AS array(varchar))
luhn_check('79927398713')
map(ARRAY[1, {few}], ARRAY['a', 'b'])
map_concat({map}, {map})
map_from_entries(ARRAY[(2, 'a'), ({few}, 'b')])
map_zip_with({map}, {map}, (k, a, b) -> a + b)
multimap_from_entries(ARRAY[(2, 'a'), ({few}, 'b')])
parse_data_size('2.5kB')
parse_datetime('2024-02-29 13:45', 'yyyy-MM-dd HH:mm')
reduce({list}, 0, (s, x) -> s + x, s -> s * 2)
regexp_replace({text}, '(l)', x -> upper(x[1]))
sequence(DATE '2024-01-31', DATE '2024-04-30', INTERVAL '1' MONTH)
sequence(1, 9, {few})
split_to_map('a=1,b=2', ',', {part})
split_to_map('a=1,b=2', ',', '=')
split_to_multimap('a=1,a=2', ',', '=')
to_milliseconds(parse_duration('1.5h'))
transform_keys({map}, (k, v) -> upper(k))
url_extract_parameter({url}, 'k')
width_bucket({real}, 0, 1, {few})
width_bucket({real}, ARRAY[0e0, 0.5e0, 1e0])
zip_with({list}, {list}, (a, b) -> a + b)
try(1 / {few})
try_cast({text} AS integer)
{list}[{few}]
"""

AGGREGATES = {
    "(x)": """any_value approx_distinct arbitrary array_agg avg bitwise_and_agg bitwise_or_agg
        checksum count
        geometric_mean histogram kurtosis max min skewness stddev stddev_pop stddev_samp sum var_pop
        var_samp
        variance""",
    "(x > 2)": "bool_and bool_or count_if every",
    "(x, y)": """corr covar_pop covar_samp map_agg max_by min_by multimap_agg regr_intercept
        regr_slope""",
    "(x, 2)": "max min",
    "(IF(x = 3, nan(), y))": "max min",
    "(x, IF(x = 1, nan(), y))": "max_by min_by",
    "(IF(x = 3, nan(), y), 2)": "max min",
    "(x, y, 2)": "max_by min_by",
    "(x, 0.5)": "approx_percentile",
    "(3, x, 10)": "approx_most_frequent",
    "(map(ARRAY[coalesce(x, 0)], ARRAY[y]))": "map_union",
    "(CAST(x AS varchar), ',') WITHIN GROUP (ORDER BY y)": "listagg",
    "(x, 0, (a, b) -> a + b, (a, b) -> a + b)": "reduce_agg",
}
WINDOWS = {
    "()": "cume_dist dense_rank percent_rank rank row_number",
    "(x)": "first_value last_value lag lead",
    "(x, 2)": "nth_value lag lead",
    "(x) IGNORE NULLS": "lag last_value",
    "(3)": "ntile",
}
ROWS = "(VALUES (1, 2.5e0), (3, 1e0), (NULL, 4e0), (3, 7e0), (8, NULL), (6, 0.5e0)) t(x, y)"


def calls() -> list[str]:
    written = [*_shaped(SHAPES), *OTHERS.strip().splitlines()]
    queries = [f"SELECT {call}" for template in written for call in _filled(template)]
    for call in _shaped(AGGREGATES):
        conditions = ["true", "x = 1", "x IS NULL", "false"]
        queries += [f"SELECT {call} FROM {ROWS} WHERE {condition}" for condition in conditions]
    queries += [
        f"SELECT {call} OVER (ORDER BY y) FROM {ROWS} ORDER BY y" for call in _shaped(WINDOWS)
    ]
    return list(dict.fromkeys(queries))


def functions(trino: Trino) -> set[str]:
    """All but those of sketches. The geospatial and machine-learning plugins are not loaded."""
    sketch = re.compile("hyperloglog|digest", flags=re.IGNORECASE)
    forms = trino.query("SHOW FUNCTIONS")
    return {
        name
        for name, result, arguments, kind, *_ in forms
        if kind != "table" and not sketch.search(result + arguments)
    }


def is_answered(function: str, tally: Tally) -> bool:
    return any(re.search(rf"\b{re.escape(function)}\(", sql) for sql in tally.same)


def _shaped(shapes: dict[str, str]) -> list[str]:
    return [name + shape for shape, names in shapes.items() for name in names.split()]


def _filled(template: str) -> Iterator[str]:
    parts = re.split(r"\{(\w+)\}", template)
    ordinary = [VALUES[part][0] if place % 2 else part for place, part in enumerate(parts)]
    yield "".join(ordinary)
    for place in range(1, len(parts), 2):
        for value in VALUES[parts[place]][1:]:
            yield "".join([*ordinary[:place], value, *ordinary[place + 1 :]])
