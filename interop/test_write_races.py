"""Eight processes insert into one table at once, and one of them is another engine."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from writes.samples import FORMATS

WRITERS, INSERTS = 8, 25


@pytest.mark.parametrize("store", ["disk", "minio"])
@pytest.mark.parametrize("table_format", FORMATS)
def test_every_row_is_there_once(table_format, store, lakelet_hms, peers, minio, schema, tmp_path):
    table, secret = f"{table_format}_{store}", minio.create_secret()
    root = tmp_path if store == "disk" else f"s3://lake/{schema}"
    lakelet_hms.query(
        secret,
        f"""CREATE TABLE {table} (id INT, p INT) PARTITIONED BY (p)
            WITH (format = '{table_format}', location = '{root}/{table}')""",
    )
    theirs, *ours = (range(n * INSERTS, (n + 1) * INSERTS) for n in range(WRITERS))

    def insert(ids):
        lakelet_hms.query(secret, *(f"INSERT INTO {table} VALUES ({n}, {n % 3})" for n in ids))

    with ThreadPoolExecutor(WRITERS) as pool:
        peer = pool.submit(peers.insert_one_by_one, table_format, table, theirs)
        # A peer can take longer to start than Lakelet takes to finish.
        while not peer.done() and not lakelet_hms.query(secret, f"SELECT id FROM {table} LIMIT 1"):
            pass
        list(pool.map(insert, ours))
        peer.result()

    rows = lakelet_hms.query(secret, f"SELECT id, p FROM {table} ORDER BY id")
    assert rows == [(n, n % 3) for n in range(WRITERS * INSERTS)]
