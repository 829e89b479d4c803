"""Iceberg tables in the real metastore give their writers' answers."""

from uuid import UUID

import pytest
from pyiceberg.table import StaticTable

from fixtures import iceberg as fixtures
from peers.rows import assert_same_rows

LIBRARY_READER = "SET lakelet.scan.reader = 'library'"


@pytest.fixture(scope="module")
def catalog(metastore):
    return fixtures.hive_catalog(metastore)


def rows_of(scan):
    rows = scan.to_arrow().to_pylist()
    return [[v.bytes if isinstance(v, UUID) else v for v in row.values()] for row in rows]


@pytest.mark.parametrize("write", fixtures.PYICEBERG_TABLES)
def test_pyiceberg_tables_at_every_snapshot(write, catalog, schema, tmp_path, lakelet_hms):
    name = write.__name__
    table = write(catalog, f"{schema}.{name}", tmp_path / name)

    assert_same_rows(lakelet_hms.query(f"SELECT * FROM {name}"), rows_of(table.scan()))
    for snapshot in table.snapshots():
        past = lakelet_hms.query(f"SELECT * FROM {name} FOR VERSION AS OF {snapshot.snapshot_id}")
        assert_same_rows(past, rows_of(table.scan(snapshot_id=snapshot.snapshot_id)))


def test_sail_deletion_vectors(sail, tmp_path, lakelet_hms):
    fixtures.deletion_vectors(sail, tmp_path / "vectors")
    metadata = fixtures.newest_metadata(tmp_path / "vectors")
    lakelet_hms.query(
        f"CREATE EXTERNAL TABLE vectors WITH (format = 'iceberg', metadata_location = '{metadata}')"
    )

    expected = rows_of(StaticTable.from_metadata(str(metadata)).scan())
    assert len(expected) == 3
    assert_same_rows(lakelet_hms.query("SELECT * FROM vectors"), expected)


@pytest.mark.parametrize("file_format", ["parquet", "orc", "avro"])
def test_after_trino_delete_update_and_merge(file_format, trino, schema, tmp_path, lakelet_hms):
    name = f"changed_{file_format}"
    table = f"iceberg.{schema}.{name}"
    fixtures.changed_by_trino(trino, table, file_format, tmp_path / name)

    columns = "id, name, dec, tm, ts, tz, {}, bin, arr, m, st"
    assert_same_rows(
        lakelet_hms.query(f"SELECT {columns.format('u')} FROM {name}"),
        trino.query(f"SELECT {columns.format('CAST(u AS varbinary)')} FROM {table}"),
    )
    assert lakelet_hms.query(f"SELECT count(*) FROM `{name}$manifests` WHERE content = 1") != [(0,)]


def test_trino_hidden_partitions_that_evolve(trino, schema, lakelet_hms):
    table = f"iceberg.{schema}.events"
    insert = f"""INSERT INTO {table}
        SELECT n, nullif(CAST(n * 37 % 101 AS varchar), '0'),
            date_add('hour', n * 7, TIMESTAMP '1969-11-01 00:00:00.000000')
        FROM UNNEST(sequence({{}}, {{}})) AS numbers (n)"""
    trino.query(
        f"""CREATE TABLE {table} (id bigint, s varchar, ts timestamp(6))
            WITH (partitioning = ARRAY['month(ts)', 'bucket(id, 3)'])""",
        insert.format(1, 400),
        f"ALTER TABLE {table} SET PROPERTIES partitioning = ARRAY['truncate(s, 1)']",
        insert.format(401, 600),
        f"DELETE FROM {table} WHERE id % 7 = 0",
        f"UPDATE {table} SET s = NULL WHERE id % 50 = 1",
    )

    for condition in [
        "true",
        "id IN (7, 8, 401, 500)",
        "ts < TIMESTAMP '1970-01-01 00:00:00' AND id > 150",
        "s IS NULL OR s LIKE '9%'",
    ]:
        expected = trino.query(f"SELECT * FROM {table} WHERE {condition}")
        query = f"SELECT * FROM events WHERE {condition}"
        assert expected
        assert_same_rows(lakelet_hms.query(query), expected)
        assert_same_rows(lakelet_hms.query(LIBRARY_READER, query), expected)

    snapshots = "SELECT snapshot_id, parent_id, operation, committed_at FROM "
    assert_same_rows(
        lakelet_hms.query(snapshots + "`events$snapshots`"),
        trino.query(snapshots + f'iceberg.{schema}."events$snapshots"'),
    )


def test_peers_read_and_change_a_registered_table(trino, catalog, schema, tmp_path, lakelet_hms):
    written = fixtures.history(catalog, f"{schema}.written", tmp_path / "written")
    lakelet_hms.query(
        f"""CREATE EXTERNAL TABLE registered
            WITH (format = 'iceberg', metadata_location = '{written.metadata_location}')"""
    )

    registered = catalog.load_table(f"{schema}.registered")
    assert rows_of(registered.scan()) == rows_of(written.scan())
    trino.query(f"INSERT INTO iceberg.{schema}.registered VALUES (4, 'from Trino', 40)")
    expected = [(2, "b", None), (3, "c", 30), (4, "from Trino", 40)]
    assert_same_rows(trino.query(f"SELECT * FROM iceberg.{schema}.registered"), expected)
    assert_same_rows(lakelet_hms.query("SELECT * FROM registered"), expected)
