"""Eight processes insert into one table at once, and one of them is another engine."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from writes.samples import FORMATS

WRITERS, INSERTS = 8, 25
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
