"""Seeded random statements that change a table, each also applied to a model of it in DuckDB."""

from collections.abc import Callable
from random import Random

from changes.modes import Mode
from peers.duckdb import connect_duckdb
from peers.rows import Row

IDS = range(40)


class History:
    """The table has `id`, the partition column `p`, a struct `s`, and numbers that come and go."""

    def __init__(self, table: str, mode: Mode, seed: int, options: str = "") -> None:
        self.table, self.mode, self.random = table, mode, Random(seed)
        self.numbers = {"a": "INT", "b": "INT"}
        self.fields = ["x", "y"]
        self.model = connect_duckdb()
        columns = "id INT, p STRING, s {}, a INT, b INT"
        self.model.execute(f"CREATE TABLE {table} ({columns.format('STRUCT(x INT, y INT)')})")
        columns = columns.format("STRUCT<x: INT, y: INT>")
        key = ", PRIMARY KEY (id, p)" if mode.has_key else ""
        self.layout = f"PARTITIONED BY (p) WITH ({mode.options}{options})"
        self.create = f"CREATE TABLE {table} ({columns}{key}) {self.layout}"

    @property
    def names(self) -> list[str]:
        return ["id", "p", "s", *self.numbers]

    def rows(self) -> list[Row]:
        return self.model.execute(f"SELECT {', '.join(self.names)} FROM {self.table}").fetchall()

    def step(self) -> str:
        """Changes the model, and returns the statement with which Lakelet does the same."""
        if len(self.rows()) < 5:
            return self._insert()
        weights: dict[Callable[[], str], int] = {
            self._insert: 6,
            self._delete: 6,
            self._update: 8,
            self._merge: 8,
            self._alter: 6,
            self._truncate: 1,
            self._replace: int(self.mode.can_be_replaced),
        }
        return self.random.choices(list(weights), list(weights.values()))[0]()

    def _insert(self) -> str:
        source = self._source()
        if self.mode.has_key:
            self._both(f"DELETE FROM {self.table} t USING {source} WHERE t.id = o.id AND t.p = o.p")
        return self._both(f"INSERT INTO {self.table} SELECT * FROM {source}")

    def _delete(self) -> str:
        joined = f"USING {self._source()} WHERE {self._on()} AND" if self._chance(0.2) else "WHERE"
        return self._both(f"DELETE FROM {self.table} AS t {joined} {self._condition()}")

    def _update(self) -> str:
        is_joined = self._chance(0.3)
        joined = f"FROM {self._source()} WHERE {self._on()} AND" if is_joined else "WHERE"
        ours, theirs = self._assignments("o" if is_joined else "t")
        rest = f"{joined} {self._condition()}"
        self._both(f"UPDATE {self.table} AS t SET {theirs} {rest}")
        return f"UPDATE {self.table} AS t SET {ours} {rest}"

    def _merge(self) -> str:
        def same(clause: str) -> tuple[str, str]:
            return clause, clause

        def update(when: str, source: str) -> tuple[str, ...]:
            return tuple(f"{when} THEN UPDATE SET {it}" for it in self._assignments(source))

        def condition() -> str:
            return self._condition(with_subqueries=False)

        everything = ", ".join(f"{name} = o.{name}" for name in self.names)
        clauses = [
            same(f"MATCHED AND {condition()} THEN DELETE"),
            update(f"MATCHED AND {condition()}", "o"),
            ("MATCHED THEN UPDATE SET *", f"MATCHED THEN UPDATE SET {everything}"),
            same("NOT MATCHED AND o.id % 3 = 0 THEN INSERT (p, id) VALUES (o.p, o.id)"),
            same("NOT MATCHED THEN INSERT *"),
            same(f"NOT MATCHED BY SOURCE AND {condition()} THEN DELETE"),
            update(f"NOT MATCHED BY SOURCE AND {condition()}", "t"),
        ]
        chosen = [it for it in clauses if self._chance(0.5)] or clauses
        head = f"MERGE INTO {self.table} AS t USING {self._source()} ON {self._on()}"
        ours, theirs = (" WHEN ".join([head, *each]) for each in zip(*chosen, strict=True))
        self._both(theirs)
        return ours

    def _alter(self) -> str:
        old = self.random.choice(list(self.numbers))
        # There are few names, so that those of dropped columns are used again.
        free = [name for name in "abcde" if name not in self.numbers]
        actions = ["add"] * bool(free)
        actions += ["rename", "drop"] * (self.mode.drops_columns and bool(free))
        actions += ["widen"] * (self.mode.widens_types and self.numbers[old] == "INT")
        actions += ["field"] * self.mode.adds_fields
        match self.random.choice(actions or ["nothing"]):
            case "add":
                new = self.random.choice(free)
                self.numbers[new], action = "INT", f"ADD COLUMN {new} INT"
            case "rename":
                new = self.random.choice(free)
                self.numbers = {new if k == old else k: v for k, v in self.numbers.items()}
                action = f"RENAME COLUMN {old} TO {new}"
            case "drop" if len(self.numbers) > 1:
                del self.numbers[old]
                action = f"DROP COLUMN {old}"
            case "widen":
                self.numbers[old], action = "BIGINT", f"ALTER COLUMN {old} SET DATA TYPE BIGINT"
            case "field":
                self.fields.append(f"z{len(self.fields)}")
                action = f"ADD COLUMN s.{self.fields[-1]} INT"
            case _:
                return self._update()
        return self._both(f"ALTER TABLE {self.table} {action}")

    def _truncate(self) -> str:
        if self._chance(0.3):
            return self._both(f"TRUNCATE {self.table}")
        value = self._partition(may_be_null=False)
        self._both(f"DELETE FROM {self.table} WHERE p = {value}")
        return f"TRUNCATE TABLE {self.table} PARTITION (p = {value})"

    def _replace(self) -> str:
        query = f"SELECT {', '.join(self.names)} FROM {self.table} AS t WHERE {self._condition()}"
        self._both(f"CREATE OR REPLACE TABLE {self.table} AS {query}")
        return f"CREATE OR REPLACE TABLE {self.table} {self.layout} AS {query}"

    def _both(self, statement: str) -> str:
        self.model.execute(statement)
        return statement

    def _source(self) -> str:
        """Rows called `o`, each with another id."""
        ids = [str(it) for it in self.random.sample(IDS, self.random.randint(1, 16))]
        if not self.mode.has_key and self._chance(0.3):
            ids.append("NULL::INT")
        rows = [
            [id, self._partition(), self._struct(), *(self._number() for _ in self.numbers)]
            for id in ids
        ]
        values = ", ".join(f"({', '.join(row)})" for row in rows)
        return f"(VALUES {values}) AS o ({', '.join(self.names)})"

    def _on(self) -> str:
        if self.mode.has_key:
            return "t.id = o.id AND t.p = o.p"
        more = self.random.choice(["", "", " AND t.p = o.p", " AND t.p <> 'a'", " AND o.id > 9"])
        return f"t.id = o.id{more}"

    def _assignments(self, source: str) -> tuple[str, str]:
        """For Lakelet and for DuckDB, which cannot assign to a field."""
        name, other = (self.random.choice(list(self.numbers)) for _ in range(2))
        value = self.random.choice([self._number(), f"coalesce({source}.{other}, 0) + 1", "t.id"])
        common = f"{name} = {value}"
        if not self.mode.has_key and self._chance(0.3):
            common += f", p = {self._partition()}"
        if self._chance(0.6):
            return common, common
        field, value = self.random.choice(self.fields), self._number()
        whole = ", ".join(f"'{it}': {value if it == field else f't.s.{it}'}" for it in self.fields)
        return f"{common}, s.{field} = {value}", f"{common}, s = {{{whole}}}"

    def _condition(self, *, with_subqueries: bool = True) -> str:
        name, number = self.random.choice(list(self.numbers)), self.random.randrange(10)
        operator = self.random.choice(["=", "<>", "<", ">="])
        conditions = [
            f"t.{name} {operator} {number}",
            f"t.{name} IS NULL",
            f"t.id % 5 = {number % 5}",
            f"t.id BETWEEN {number * 4} AND {number * 5}",
            f"t.p {operator} {self._partition(may_be_null=False)}",
            "t.p IS NULL",
            f"t.s.{self.random.choice(self.fields)} {operator} {number}",
            f"t.{name} NOT IN ({number}, {self._number()})",
        ]
        if with_subqueries:
            conditions += [
                f"t.id IN (SELECT {name} FROM {self.table})",
                f"t.{name} > (SELECT avg({name}) FROM {self.table})",
            ]
        first, second = self.random.sample(conditions, 2)
        if "SELECT" in first + second:
            return self.random.choice([first, f"{first} AND {second}"])
        forms = [first, first, f"{first} AND {second}", f"({first} OR {second})", f"NOT ({first})"]
        return self.random.choice(forms)

    def _number(self) -> str:
        return "NULL::INT" if self._chance(0.2) else f"{self.random.randrange(10)}::INT"

    def _partition(self, *, may_be_null: bool = True) -> str:
        is_null = may_be_null and not self.mode.has_key and self._chance(0.15)
        return "NULL::STRING" if is_null else self.random.choice(["'a'", "'b'", "'c d'"])

    def _struct(self) -> str:
        fields = ", ".join(f"'{name}': {self._number()}" for name in self.fields)
        return f"CASE WHEN {self._chance(0.8)} THEN {{{fields}}} END"

    def _chance(self, share: float) -> bool:
        return self.random.random() < share
