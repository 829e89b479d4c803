"""TPC-DS in the words of each engine."""

import re

from bench import suites


def queries(dialect: str) -> list[str]:
    """DuckDB's text, changed only where the engine would refuse it."""
    reword = {"spark": _for_spark, "trino": _for_trino}.get(dialect)
    return [reword(query) if reword else query for query in suites.queries("tpcds")]


def _for_spark(query: str) -> str:
    return query.replace('"', "`")


def _for_trino(query: str) -> str:
    query = re.sub(r"('\d{4}-\d\d-\d\d')(?! AS)", r"DATE \1", query, flags=re.IGNORECASE)
    query = query.replace("d1.d_date + 5", "d1.d_date + INTERVAL '5' DAY")
    sorted_by_level = (
        r"(ORDER BY lochierarchy[^,]*,\s*CASE\s+WHEN )grouping\(\w+\)\+grouping\(\w+\)"
    )
    return re.sub(sorted_by_level, r"\1lochierarchy", query)
