"""The examples in Spark's own function help, read from the running Spark."""

import re

from pyspark.errors import PySparkException
from pyspark.sql.types import YearMonthIntervalType

from peers.spark import Spark

# Spark's own answer to these changes from run to run, or is one of several that are right.
RANDOM = re.compile(r"\b(rand|randn|random|uuid|shuffle)\(")
PRESENT = re.compile(r"\b(now|current_timestamp|localtimestamp|current_date|curdate)\b")


def examples(spark: Spark) -> list[str]:
    """Each query once. One that follows a SET needs that setting, and is left out."""
    found: dict[str, None] = {}
    for (name,) in spark.query("SHOW SYSTEM FUNCTIONS"):
        lines = spark.query(f"DESCRIBE FUNCTION EXTENDED `{name}`")
        text = "\n".join(line for (line,) in lines).partition("Examples:")[2]
        for statement in re.findall(r"^\s*> (.*?);\s*$", text, flags=re.MULTILINE | re.DOTALL):
            if statement.upper().startswith("SET "):
                break
            if statement.upper().startswith("SELECT"):
                found[statement] = None
    return list(found)


def comparable(spark: Spark, sql: str) -> str:
    """The example, or a query around it that shows as much of its answer as can be compared."""
    try:
        fields = spark.session.sql(sql).schema.fields
    except PySparkException:
        return sql
    if RANDOM.search(sql):
        around = "typeof(c), c IS NULL"
    elif PRESENT.search(sql):
        around = "abs(datediff(c, current_date)) <= 1"
    elif "unix_timestamp()" in sql:
        around = "abs(c - unix_timestamp(current_timestamp)) < 60"
    elif "collect_set(" in sql:
        around = "array_sort(c)"
    elif "mode(col, false)" in sql:
        around = "c IS NULL"
    elif re.search(r"(listagg|string_agg)\(DISTINCT", sql):
        around = "length(c)"
    elif isinstance(fields[0].dataType, YearMonthIntervalType):
        # Spark cannot give it as Arrow.
        around = "CAST(DATE '2000-01-01' + c AS STRING)"
    else:
        return sql
    return f"SELECT {around} FROM ({sql}) AS example (c)" if len(fields) == 1 else sql
