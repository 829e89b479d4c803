"""Eight processes write to one table at once, and one of them is another engine."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from changes.modes import MODES
from writes.samples import FORMATS

WRITERS, INSERTS, UPDATES = 8, 25, 4
# Lakelet's writers share the peer's partitions, and race each other to make two more.
THEIR_PARTITIONS, OUR_PARTITIONS = 3, 5


@pytest.mark.parametrize("store", ["disk", "minio"])
@pytest.mark.parametrize("table_format", FORMATS)
def test_every_row_is_there_once(table_format, store, lakelet_hms, peers, minio, schema, tmp_path):
    table, secret = f"{table_format}_{store}", minio.create_secret()
    root = tmp_path if store == "disk" else f"s3://lake/{schema}"
    # Java is told to take the lock, which on disk it would not by default.
    accepted = ", writable = true" if table == "paimon_disk" else ""
    lakelet_hms.query(
        secret,
        f"""CREATE TABLE {table} (id INT, p INT) PARTITIONED BY (p)
            WITH (format = '{table_format}', location = '{root}/{table}'{accepted})""",
    )
    rows = [
        (n, n % (THEIR_PARTITIONS if n < INSERTS else OUR_PARTITIONS))
        for n in range(WRITERS * INSERTS)
    ]
    theirs, *ours = (rows[n * INSERTS : (n + 1) * INSERTS] for n in range(WRITERS))

    def insert(rows):
        lakelet_hms.query(secret, *(f"INSERT INTO {table} VALUES {row}" for row in rows))

    def partitions():
        return len(lakelet_hms.query(secret, f"SELECT DISTINCT p FROM {table}"))

    with ThreadPoolExecutor(WRITERS) as pool:
        peer = pool.submit(peers.insert_one_by_one, table_format, table, theirs)
        # A peer can take longer to start than Lakelet takes to finish, and Trino gives up on an
        # INSERT if another writer makes its new partition's folder first.
        while not peer.done() and partitions() < THEIR_PARTITIONS:
            pass
        list(pool.map(insert, ours))
        peer.result()

    assert lakelet_hms.query(secret, f"SELECT id, p FROM {table} ORDER BY id") == rows


@pytest.mark.parametrize(
    "name", ["iceberg_2_positions", "delta_rewrites", "paimon_append", "paimon_key"]
)
def test_no_update_is_lost(name, lakelet_hms, peers, minio, schema):
    mode, secret = MODES[name], minio.create_secret()
    key = ", PRIMARY KEY (id)" if mode.has_key else ""
    lakelet_hms.query(
        secret,
        f"""CREATE TABLE {name} (id INT, n INT {key})
            WITH ({mode.options}, location = 's3://lake/{schema}/{name}')""",
        f"INSERT INTO {name} VALUES (0, 0), (-1, 0)",
    )

    def add(_writer):
        lakelet_hms.query(secret, *[f"UPDATE {name} SET n = n + 1 WHERE id = 0"] * UPDATES)

    def total():
        return sum(n for (n,) in lakelet_hms.query(secret, f"SELECT n FROM {name}"))

    with ThreadPoolExecutor(WRITERS) as pool:
        peer = pool.submit(peers.add_one_by_one, mode.format, name, UPDATES)
        while not peer.done() and total() == 0:
            pass
        list(pool.map(add, range(WRITERS - 1)))
        peer.result()

    assert total() == WRITERS * UPDATES


@pytest.mark.parametrize(
    "name", ["iceberg_2_positions", "delta_rewrites", "paimon_append", "paimon_key"]
)
def test_upkeep_loses_no_row_and_brings_none_back(name, lakelet_hms, peers, minio, schema):
    mode, secret, table = MODES[name], minio.create_secret(), f"kept_{name}"
    key = ", PRIMARY KEY (id, p)" if mode.has_key else ""
    lakelet_hms.query(
        secret,
        f"""CREATE TABLE {table} (id INT, p INT {key}) PARTITIONED BY (p)
            WITH ({mode.options}, location = 's3://lake/{schema}/{table}')""",
    )
    theirs = [(-n, n % 2) for n in range(1, 9)]

    def change(first):
        while not peer.done() and not lakelet_hms.query(secret, f"FROM {table}"):
            time.sleep(0.2)
        ids = []
        # Not for ever, since PyIceberg loses every race with a busy writer.
        while len(ids) < 8:
            ids.append(id := first + 2 * len(ids))
            lakelet_hms.query(
                secret,
                f"INSERT INTO {table} VALUES ({id}, {id % 4 // 2}), ({id + 1}, {id % 4 // 2})",
                f"DELETE FROM {table} WHERE id = {id + 1}",
            )
        return [(id, id % 4 // 2) for id in ids]

    def repeat(statement, column):
        total = 0
        while not all(writer.done() for writer in writers):
            total += lakelet_hms.query(secret, statement)[0][column]
        return total

    # A retention must be longer than a statement takes.
    chores = [(f"OPTIMIZE {table}", 2), (f"VACUUM {table} RETAIN 0.005 HOURS FORCE", 2)] * 2
    with ThreadPoolExecutor(WRITERS) as pool:
        peer = pool.submit(peers.insert_one_by_one, mode.format, table, theirs)
        writers = [pool.submit(change, first) for first in (0, 10_000)]
        compacted, *_ = [it.result() for it in [pool.submit(repeat, *it) for it in chores]]
        peer.result()
        rows = sorted([*theirs, *(row for writer in writers for row in writer.result())])

    assert compacted > 0
    assert lakelet_hms.query(secret, f"SELECT id, p FROM {table} ORDER BY id") == rows
    lakelet_hms.query(secret, f"OPTIMIZE {table}", f"VACUUM {table} RETAIN 0 HOURS FORCE")
    assert lakelet_hms.query(secret, f"SELECT id, p FROM {table} ORDER BY id") == rows
