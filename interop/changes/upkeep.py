"""A history in which OPTIMIZE, VACUUM, RESTORE, tags and branches come between the changes."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from changes.history import History
from peers.lakelet import Lakelet
from peers.rows import Row, assert_same_rows

FORCED = "RETAIN 0 HOURS FORCE"


@dataclass(frozen=True)
class State:
    """The model at one version. `copy` is its table in DuckDB."""

    rows: list[Row]
    copy: str
    numbers: dict[str, str]
    fields: list[str]

    @property
    def keys(self) -> list[Row]:
        """The columns `id` and `p`, which no statement alters."""
        return [row[:2] for row in self.rows]


class KeptHistory:
    """Runs each statement in Lakelet, and knows what each version that it keeps must hold."""

    def __init__(self, history: History, lakelet: Lakelet) -> None:
        self.history, self.lakelet, self.random = history, lakelet, history.random
        self.table = history.table
        self.versions: dict[int, State] = {}
        # By name: TAG or BRANCH, and what it holds.
        self.references: dict[str, tuple[str, State]] = {}
        self.statements = [history.create]
        lakelet.query(history.create)

    def step(self) -> None:
        weights: dict[Callable[[], str], int] = {self.history.step: 24}
        if self.versions:
            weights |= {self._optimize: 5, self._vacuum: 2, self._restore: 3}
            weights[self._name] = 3 * (self.history.mode.format != "delta")
        before = Counter(row[:2] for row in self.history.rows())
        statement = self.random.choices(list(weights), list(weights.values()))[0]()
        self.statements.append(statement)
        try:
            self._run(statement, before)
        except AssertionError as difference:
            difference.add_note(";\n".join(self.statements))
            raise

    def check_kept_versions(self) -> None:
        wanted = {str(version): ("*", state.rows) for version, state in self.versions.items()}
        for name, (kind, state) in self.references.items():
            # A branch may have the table's columns of today.
            wanted[f"'{name}'"] = ("*", state.rows) if kind == "TAG" else ("id, p", state.keys)
        reads = [
            f"SELECT {number} AS label, {columns} FROM {self.table} VERSION AS OF {version}"
            for number, (version, (columns, _)) in enumerate(wanted.items())
        ]
        printed = self.lakelet.query(*reads)
        for number, (_, rows) in enumerate(wanted.values()):
            assert_same_rows(_labelled(printed, number), rows)

    def _run(self, statement: str, before: Counter[Row]) -> None:
        printed = self.lakelet.query(
            statement,
            f"SELECT 'rows' AS label, * FROM {self.table}",
            f"""SELECT 'version' AS label, version FROM `{self.table}$history`
                ORDER BY committed_at DESC, version DESC LIMIT 1""",
        )
        assert_same_rows(_labelled(printed, "rows"), self.history.rows())
        ((version,),) = _labelled(printed, "version")
        # Not every statement makes a version, and a version has the columns that it was made with.
        if version not in self.versions:
            self.versions[version] = self._state()
            # Under column mapping, a table that replaces another has none of its columns.
            renews_columns = "REPLACE" in statement or "RESTORE" in statement
            if not (renews_columns and "columnMapping" in self.history.mode.options):
                self._check_changes(version, before)
        if FORCED in statement:
            self.versions = {version: self.versions[version]}
            self.check_kept_versions()

    def _check_changes(self, version: int, rows: Counter[Row]) -> None:
        changes = f"table_changes('{self.table}', {version}, {version})"
        for *key, kind in self.lakelet.query(f"SELECT id, p, _change_type FROM {changes}"):
            rows[tuple(key)] += 1 if kind in ("insert", "update_postimage") else -1
        assert rows == Counter(self.versions[version].keys)

    def _state(self) -> State:
        history, copy = self.history, f"copy_{len(self.statements)}"
        history.model.execute(f"CREATE TABLE {copy} AS FROM {self.table}")
        return State(history.rows(), copy, dict(history.numbers), list(history.fields))

    def _optimize(self) -> str:
        name = self.random.choice(list(self.history.numbers))
        orders = [f"ORDER BY ({name} DESC, id)", f"ZORDER BY (id, {name})"]
        clauses = ["", "", "WHERE p <> 'a'", *orders * (not self.history.mode.has_key)]
        return f"OPTIMIZE {self.table} {self.random.choice(clauses)}"

    def _vacuum(self) -> str:
        return f"VACUUM {self.table} {self.random.choice(['', FORCED, FORCED])}"

    def _restore(self) -> str:
        version, state = self.random.choice(list(self.versions.items()))
        history = self.history
        history.model.execute(f"CREATE OR REPLACE TABLE {self.table} AS FROM {state.copy}")
        history.numbers, history.fields = dict(state.numbers), list(state.fields)
        return f"RESTORE TABLE {self.table} TO VERSION AS OF {version}"

    def _name(self) -> str:
        name = self.random.choice(["one", "two", "three", "four"])
        if name in self.references:
            return f"ALTER TABLE {self.table} DROP {self.references.pop(name)[0]} {name}"
        version, state = self.random.choice(list(self.versions.items()))
        kind = self.random.choice(["TAG", "BRANCH"])
        self.references[name] = kind, state
        return f"ALTER TABLE {self.table} CREATE {kind} {name} AS OF VERSION {version}"


def _labelled(rows: list[Row], label: object) -> list[Row]:
    return [row[1:] for row in rows if row[0] == label]
