"""A statement is killed, or loses a reply, after each change that it makes to a real service."""

import itertools
import subprocess
from dataclasses import dataclass, field

import pytest
from hive_metastore.ttypes import ShowLocksRequest, UnlockRequest

from peers import process
from peers.http_proxy import start_http_proxy
from peers.metastore import start_metastore
from peers.proxy import start_proxy
from writes.samples import FORMATS

OLD, NEW = {(1, 1), (2, 2)}, {(3, 2), (4, 3)}
# Done twice, it would delete the row that it inserted.
MERGE = """MERGE INTO {table} AS t USING (VALUES (2), (4)) AS s (id) ON t.id = s.id
           WHEN MATCHED AND t.p = 2 THEN UPDATE SET p = 3 WHEN MATCHED THEN DELETE
           WHEN NOT MATCHED THEN INSERT VALUES (s.id, 3)"""
# Each statement, with the rows before and after it. None stands for no table.
STATEMENTS = {
    "insert": ("INSERT INTO {table} {rows}", OLD, OLD | NEW),
    "overwrite": ("INSERT OVERWRITE {table} {rows}", OLD, {(1, 1)} | NEW),
    "merge": (MERGE, OLD, {(1, 1), (2, 3), (4, 3)}),
    "replace": ("CREATE OR REPLACE TABLE {table} {layout} AS {rows}", OLD, NEW),
    "create": ("CREATE TABLE {table} {layout} AS {rows}", None, NEW),
}
CASES = [
    (table_format, kind)
    for table_format, kind in itertools.product(FORMATS, STATEMENTS)
    if table_format != "parquet" or kind not in ("merge", "replace")
]


@pytest.fixture(scope="module")
def metastore(tmp_path_factory):
    """One that stays nearly empty, since each VACUUM reads the record of every table in it."""
    with start_metastore(tmp_path_factory.mktemp("metastore")) as metastore:
        yield metastore


@pytest.fixture(autouse=True)
def dropped_tables(metastore, schema):
    yield
    with metastore.client() as client:
        for table in client.get_all_tables(schema):
            client.drop_table(schema, table, deleteData=False)


@dataclass
class Fault:
    """Strikes when a service has made so many changes, before the client hears of the last."""

    after: int
    kills: bool
    changes: list[str] = field(default_factory=list)
    victim: subprocess.Popen | None = None

    def loses_thrift_reply(self, method):
        return not method.startswith(("get_", "show_", "set_ugi")) and self._strikes(method)

    def loses_http_reply(self, request):
        return request.method not in ("GET", "HEAD") and self._strikes(str(request))

    def _strikes(self, change):
        self.changes.append(change)
        if len(self.changes) == self.after and self.kills:
            self.victim.kill()
        return len(self.changes) == self.after


def run_into(fault, statement, lakelet, metastore, minio, schema):
    """Returns the exit status and the messages."""
    with (
        start_proxy(metastore.port, fault.loses_thrift_reply) as thrift,
        start_http_proxy(minio.port) as http,
    ):
        http.loses_reply = fault.loses_http_reply
        secret = minio.create_secret(endpoint=http.endpoint)
        fault.victim = subprocess.Popen(
            lakelet.on(thrift.uri, schema).command(secret, statement),
            env=lakelet.environment(),
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )
        _, messages = fault.victim.communicate(timeout=process.TIMEOUT_SECONDS)
    return fault.victim.returncode, messages


def expire_locks(metastore):
    """Does what the server would do in five minutes, and counts the locks."""
    with metastore.client() as client:
        locks = client.show_locks(ShowLocksRequest()).locks
        for lock in locks:
            client.unlock(UnlockRequest(lock.lockid))
    return len(locks)


def select(rows):
    return f"SELECT * FROM (VALUES {', '.join(map(str, rows))}) AS t (id, p)"


@pytest.mark.parametrize("mishap", ["kill", "lost_reply"])
@pytest.mark.parametrize(("table_format", "kind"), CASES)
def test_all_rows_or_none(table_format, kind, mishap, lakelet_hms, metastore, minio, schema):
    template, before, after = STATEMENTS[kind]
    secret, outcomes = minio.create_secret(), []
    for step in itertools.count(1):
        table = f"{table_format}_{kind}_{mishap}_{step}"
        options = f"format = '{table_format}', location = 's3://lake/{schema}/{table}'"
        layout = f"PARTITIONED BY (p) WITH ({options})"
        if before:
            lakelet_hms.query(secret, f"CREATE TABLE {table} {layout} AS {select(before)}")
        fault = Fault(step, kills=mishap == "kill")
        statement = template.format(table=table, layout=layout, rows=select(NEW))
        status, messages = run_into(fault, statement, lakelet_hms, metastore, minio, schema)
        story = f"after {fault.changes[:step]}: {messages}"
        assert expire_locks(metastore) == 0 or fault.kills, story

        with metastore.client() as client:
            exists = table in client.get_all_tables(schema)
        rows = lakelet_hms.query(secret, f"SELECT id, p FROM {table}") if exists else None
        outcomes.append(set(rows) if exists else None)
        assert not exists or len(rows) == len(outcomes[-1]), story

        if len(fault.changes) < step or not fault.kills:
            assert (status, outcomes[-1]) == (0, after), story
        else:
            assert outcomes[-1] in (before, after), story
        if len(fault.changes) < step:
            break
    assert len(outcomes) > 2
    assert mishap != "kill" or outcomes[0] == before


VACUUM = "VACUUM {table} RETAIN 0 HOURS FORCE"
CHORES = {
    "optimize": ("OPTIMIZE {table}", ["iceberg", "delta", "paimon"]),
    "vacuum": (VACUUM, ["iceberg", "delta", "paimon"]),
    "to_iceberg": ("ALTER TABLE {table} CONVERT TO ICEBERG", ["parquet"]),
    "to_delta": ("ALTER TABLE {table} CONVERT TO DELTA", ["parquet"]),
}


@pytest.mark.parametrize("mishap", ["kill", "lost_reply"])
@pytest.mark.parametrize(
    ("kind", "table_format"), [(kind, it) for kind, (_, each) in CHORES.items() for it in each]
)
def test_upkeep_changes_no_row(kind, table_format, mishap, lakelet_hms, metastore, minio, schema):
    secret, statement, tables = minio.create_secret(), CHORES[kind][0], []

    def check(table, story):
        rows = lakelet_hms.query(secret, f"SELECT id, p FROM {table} ORDER BY id")
        assert rows == [(1, 1), (3, 2), (4, 2)], story

    for step in itertools.count(1):
        tables.append(table := f"{table_format}_{kind}_{mishap}_{step}")
        options = f"format = '{table_format}', location = 's3://lake/{schema}/{table}'"
        lakelet_hms.query(
            secret,
            f"CREATE TABLE {table} WITH ({options}) AS {select([(2, 2)])}",
            f"INSERT OVERWRITE {table} VALUES (1, 1), (3, 2)",
            f"INSERT INTO {table} VALUES (4, 2)",
        )
        fault = Fault(step, kills=mishap == "kill")
        chore = statement.format(table=table)
        status, messages = run_into(fault, chore, lakelet_hms, metastore, minio, schema)
        story = f"after {fault.changes[:step]}: {messages}"
        assert expire_locks(metastore) == 0 or fault.kills, story
        check(table, story)
        assert status == 0 or (fault.kills and len(fault.changes) >= step), story
        if len(fault.changes) < step:
            break

    # The next run finishes the work, and a VACUUM takes what the first has left.
    for table in tables:
        again = lakelet_hms.run(secret, statement.format(table=table))
        assert again.returncode == 0 or "already" in again.stderr, again.stderr
    lakelet_hms.query(secret, *(VACUUM.format(table=table) for table in tables))
    for table in tables:
        check(table, table)
        stored = [it for it in minio.keys(f"{schema}/{table}/") if "/data_" in it]
        assert len(stored) == (1 if kind == "optimize" else 2), stored
