"""Delta tables give their writers' answers, through the real Hive Metastore."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from hive_metastore.ttypes import FieldSchema, SerDeInfo, StorageDescriptor, Table

from fixtures.delta import BY_DELTA_RS, BY_SAIL, variant, write_tables
from peers.delta_rs import read_with_delta_rs
from peers.rows import assert_same_rows

SAIL_TABLES = [table.__name__ for table in BY_SAIL if table is not variant]


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("delta")
    write_tables(folder)
    return folder


@pytest.fixture(scope="module")
def sail_answers(tables, sail):
    """By table and version, from one run of Sail."""
    versions = [
        (name, int(commit.stem))
        for name in SAIL_TABLES
        for commit in (tables / name / "_delta_log").glob(f"{'?' * 20}.json")
    ]
    return sail.run(f"""
        result = {{}}
        for name, version in {versions!r}:
            reader = spark.read.format("delta").option("versionAsOf", version)
            rows = reader.load(f"{tables.as_uri()}/{{name}}").toArrow().to_pylist()
            result.setdefault(name, {{}})[version] = rows
    """)


def register(lakelet, name, folder):
    lakelet.query(f"CREATE EXTERNAL TABLE {name} WITH (format = 'delta', location = '{folder}')")


def rows_of_delta_rs(folder, version=None):
    return read_with_delta_rs(DeltaTable(folder, version=version)).to_pylist()


@pytest.mark.parametrize("name", [table.__name__ for table in BY_DELTA_RS])
def test_every_version_gives_the_answer_of_delta_rs(name, tables, lakelet_hms):
    register(lakelet_hms, name, tables / name)
    for version in range(DeltaTable(tables / name).version() + 1):
        rows = lakelet_hms.query(f"SELECT * FROM {name} FOR VERSION AS OF {version}")
        assert_same_rows(rows, rows_of_delta_rs(tables / name, version))


@pytest.mark.parametrize("name", SAIL_TABLES)
def test_every_version_gives_the_answer_of_sail(name, tables, sail_answers, lakelet_hms):
    register(lakelet_hms, name, tables / name)
    for version, expected in sail_answers[name].items():
        rows = lakelet_hms.query(f"SELECT * FROM {name} FOR VERSION AS OF {version}")
        assert_same_rows(rows, expected)


def test_update_and_merge_with_deletion_vectors(tmp_path, sail, lakelet_hms):
    """Large enough for vectors to span batches, pages and split ranges."""
    folder = tmp_path / "merged"
    expected = sail.query(
        f"""CREATE TABLE t (id BIGINT, v STRING) USING delta LOCATION '{folder.as_uri()}'
            TBLPROPERTIES ('delta.enableDeletionVectors' = 'true')""",
        "INSERT INTO t SELECT id, CAST(id % 5 AS STRING) FROM range(200000)",
        "DELETE FROM t WHERE id % 7 = 0 OR id BETWEEN 70000 AND 140000",
        "UPDATE t SET v = 'updated' WHERE id % 1000 = 1",
        "MERGE INTO t USING (SELECT * FROM range(50)) s ON t.id = s.id WHEN MATCHED THEN DELETE",
        "SELECT v, count(*), sum(id) FROM t GROUP BY v",
    )
    assert list(folder.rglob("deletion_vector_*"))
    register(lakelet_hms, "merged", folder)
    rows = lakelet_hms.query("SELECT v, count(*), sum(id) FROM merged GROUP BY v")
    assert_same_rows(rows, expected)


def test_a_table_after_maintenance(tmp_path, lakelet_hms):
    folder = tmp_path / "maintained"
    no_retention = {"delta.logRetentionDuration": "interval 0 seconds"}
    for n in range(3):
        write_deltalake(folder, pa.table({"id": [n]}), mode="append", configuration=no_retention)
    register(lakelet_hms, "maintained", folder)
    table = DeltaTable(folder)
    table.restore(1)
    table.optimize.compact()
    table.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)
    table.create_checkpoint()
    table.cleanup_metadata()

    assert_same_rows(lakelet_hms.query("SELECT * FROM maintained"), [(0,), (1,)])
    message = lakelet_hms.error("SELECT * FROM maintained FOR VERSION AS OF 1")
    assert "version 1 is no longer in its log" in message


def test_int96_bounds_in_a_checkpoint_do_not_wrap_around(tables, tmp_path, lakelet_hms):
    """Spark writes a checkpoint's timestamps as INT96. Here PyArrow rewrites Sail's so."""
    folder = shutil.copytree(tables / "v2_checkpoint", tmp_path / "int96")
    (sidecar,) = (folder / "_delta_log/_sidecars").iterdir()
    actions = pq.read_table(sidecar)
    pq.write_table(actions, sidecar, use_deprecated_int96_timestamps=True, store_schema=False)
    assert "INT96" in [leaf.physical_type for leaf in pq.ParquetFile(sidecar).schema]

    register(lakelet_hms, "int96", folder)
    query = "SELECT id FROM int96 WHERE ts > TIMESTAMP '2100-01-01 00:00:00'"
    assert lakelet_hms.query(query) == [(2,)]


def test_in_commit_timestamps_are_the_writers(tables, lakelet_hms):
    folder = tables / "v2_checkpoint"
    register(lakelet_hms, "stamped", folder)
    first_lines = [
        (folder / f"_delta_log/{version:020}.json").read_text().split("\n")[0]
        for version in range(4)
    ]
    stamps = [json.loads(line)["commitInfo"]["inCommitTimestamp"] for line in first_lines]
    expected = [(n, datetime.fromtimestamp(stamp / 1000, UTC)) for n, stamp in enumerate(stamps)]
    rows = lakelet_hms.query("SELECT version, committed_at FROM `stamped$history`")
    assert_same_rows(rows, expected)


def store_record(metastore, schema, name, location, parameters, path=None):
    storage = StorageDescriptor(
        cols=[FieldSchema("stale", "string")],
        location=str(location),
        inputFormat="org.apache.hadoop.mapred.SequenceFileInputFormat",
        outputFormat="org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat",
        serdeInfo=SerDeInfo(
            serializationLib="org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe",
            parameters={"path": f"file:{path}"} if path else {},
        ),
    )
    record = Table(name, schema, sd=storage, partitionKeys=[], tableType="EXTERNAL_TABLE")
    record.parameters = parameters | {"EXTERNAL": "TRUE"}
    with metastore.client() as client:
        client.create_table(record)


def test_a_record_in_sparks_form_is_read_from_its_path(tables, metastore, schema, lakelet_hms):
    folder, placeholder = tables / "history", metastore.warehouse / "by_spark-__PLACEHOLDER__"
    provider = {"spark.sql.sources.provider": "delta"}
    store_record(metastore, schema, "by_spark", placeholder, provider, path=folder)
    assert_same_rows(lakelet_hms.query("SELECT * FROM by_spark"), rows_of_delta_rs(folder))


def test_a_record_in_athenas_form_is_read_through_the_log(tables, metastore, schema, lakelet_hms):
    folder = tables / "history"
    store_record(metastore, schema, "by_athena", folder, {"table_type": "delta"})
    assert_same_rows(lakelet_hms.query("SELECT * FROM by_athena"), rows_of_delta_rs(folder))


@pytest.mark.parametrize("mapping", ["none", "name", "id"])
def test_a_table_that_trino_made(mapping, trino, schema, lakelet_hms):
    table = f"delta.{schema}.by_trino_{mapping}"
    expected = trino.query(
        f"""CREATE TABLE {table}
            WITH (column_mapping_mode = '{mapping}', partitioned_by = ARRAY['p', 'n']) AS
            SELECT * FROM (VALUES
                (1, ARRAY[CAST(ROW(1, 'x') AS ROW(a INT, b VARCHAR))], 'a b+%', DECIMAL '-1.50'),
                (2, NULL, NULL, NULL)
            ) AS rows (id, nested, p, n)""",
        f"SELECT * FROM {table}",
    )
    assert_same_rows(lakelet_hms.query(f"SELECT * FROM by_trino_{mapping}"), expected)


def test_trino_reads_a_table_that_lakelet_registered(tables, trino, schema, lakelet_hms):
    register(lakelet_hms, "for_trino", tables / "history")
    expected = trino.query(f"SELECT * FROM delta.{schema}.for_trino")
    assert len(expected) == 3
    assert_same_rows(lakelet_hms.query("SELECT * FROM for_trino"), expected)


def test_spark_recognises_a_table_that_lakelet_registered(tables, spark, schema, lakelet_hms):
    """Spark has no Delta jar here, so it can show only what it makes of the record."""
    register(lakelet_hms, "for_spark", tables / "history")
    ((*_, description),) = spark.query(f"SHOW TABLE EXTENDED IN {schema} LIKE 'for_spark'")
    facts = dict(line.split(": ", 1) for line in description.splitlines() if ": " in line)
    assert (facts["Provider"], facts["Type"]) == ("delta", "EXTERNAL")
    assert Path(facts["Location"].removeprefix("file:")) == tables / "history"
