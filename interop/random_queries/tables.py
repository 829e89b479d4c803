"""Small tables of every format, which have the same columns and are full of NULLs and repeats."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from random_queries.nodes import Dialect, Node, Type
from random_queries.values import LITERALS

FORMATS = ["hive", "iceberg", "delta", "paimon"]


@dataclass(frozen=True)
class Field:
    name: str
    type: Type
    declared: str
    duckdb: str | None = None
    trino: str | None = None

    def type_name(self, dialect: Dialect, table_format: str) -> str:
        if table_format == "iceberg" and self.declared in ("TINYINT", "SMALLINT"):
            return "INT"
        names = {Dialect.DUCKDB: self.duckdb, Dialect.TRINO: self.trino}
        return names.get(dialect) or self.declared


_TRINO_INSTANT = "TIMESTAMP(6) WITH TIME ZONE"

# `id` is unique and never NULL, which makes orders total.
FIELDS = [
    Field("id", Type.INT, "INT"),
    Field("k", Type.INT, "INT"),
    Field("i8", Type.INT, "TINYINT"),
    Field("i16", Type.INT, "SMALLINT"),
    Field("i64", Type.INT, "BIGINT"),
    Field("flag", Type.BOOL, "BOOLEAN"),
    Field("price", Type.DECIMAL, "DECIMAL(9,2)"),
    Field("rate", Type.DECIMAL, "DECIMAL(20,4)"),
    Field("f32", Type.DOUBLE, "FLOAT", trino="REAL"),
    Field("f64", Type.DOUBLE, "DOUBLE"),
    Field("s", Type.TEXT, "VARCHAR"),
    Field("note", Type.TEXT, "VARCHAR"),
    Field("bytes", Type.BINARY, "BINARY", "BLOB", "VARBINARY"),
    Field("dt", Type.DATE, "DATE"),
    Field("ts", Type.TIMESTAMP, "TIMESTAMP", trino="TIMESTAMP(6)"),
    Field("tz", Type.INSTANT, "TIMESTAMPTZ", trino=_TRINO_INSTANT),
    Field("wide_int", Type.WIDE_INT, "BIGINT"),
    Field("wide_f64", Type.WIDE_DOUBLE, "DOUBLE"),
    Field("wide_dt", Type.WIDE_DATE, "DATE"),
    Field("wide_ts", Type.WIDE_TIMESTAMP, "TIMESTAMP", trino="TIMESTAMP(6)"),
    Field("wide_tz", Type.WIDE_INSTANT, "TIMESTAMPTZ", trino=_TRINO_INSTANT),
    Field("xs", Type.ARRAY, "ARRAY<BIGINT>", "BIGINT[]", "ARRAY(BIGINT)"),
    Field(
        "pair",
        Type.STRUCT,
        "STRUCT<a: BIGINT, b: STRING>",
        "STRUCT(a BIGINT, b VARCHAR)",
        "ROW(a BIGINT, b VARCHAR)",
    ),
    Field("tags", Type.MAP, "MAP<STRING, BIGINT>", "MAP(VARCHAR, BIGINT)", "MAP(VARCHAR, BIGINT)"),
]

NULL = Node("NULL")

Values = dict[str, Node]


@dataclass(frozen=True)
class Table:
    name: str
    format: str
    partition_key: str | None
    inserts: list[list[Values]]

    def statements(self, dialect: Dialect, fields: Sequence[Field] = FIELDS) -> list[str]:
        """What creates and fills the table, with only those fields."""
        columns = ", ".join(f"{f.name} {f.type_name(dialect, self.format)}" for f in fields)
        create = f"CREATE TABLE {self.name} ({columns})"
        if dialect is Dialect.LAKELET:
            if self.partition_key:
                create += f" PARTITIONED BY ({self.partition_key})"
            create += f" WITH (format = '{self.format}')"

        statements = [create]
        names = ", ".join(field.name for field in fields)
        for rows in self.inserts:
            texts = (", ".join(row[field.name].render(dialect) for field in fields) for row in rows)
            values = ", ".join(f"({text})" for text in texts)
            statements.append(f"INSERT INTO {self.name} ({names}) VALUES {values}")
        return statements


def random_tables(random: Random) -> list[Table]:
    """One table of each format, and last an empty one."""
    tables = []
    for table_format in FORMATS:
        partition_key = random.choice([None, None, None, "k", "dt", "flag"])
        inserts = _random_inserts(random)
        tables.append(Table(f"t_{table_format}", table_format, partition_key, inserts))
    return [*tables, Table("t_empty", random.choice(FORMATS), None, [])]


def _random_inserts(random: Random) -> list[list[Values]]:
    inserts, count = [], 0
    for _ in range(random.randint(2, 3)):
        # Each file has its own few values, so that its statistics can rule it out.
        choices = {field.name: _random_choices(random, field) for field in FIELDS}
        rows = []
        for _ in range(random.randint(1, 4)):
            count += 1
            row = {name: random.choice(values) for name, values in choices.items()}
            rows.append(row | {"id": Node(str(count))})
        inserts.append(rows)
    return inserts


def _random_choices(random: Random, field: Field) -> list[Node]:
    literals = LITERALS[field.type]
    if field.name in ("k", "s"):
        literals = literals[:4]
    if random.random() < 0.05:
        return [NULL]
    return random.choices(literals, k=3) + [NULL] * random.choice([0, 1, 1, 2])
