"""What changes leave in an Iceberg table's metadata, and metadata that could mislead them."""

import pyarrow as pa
from pyiceberg.io.pyarrow import _dataframe_to_data_files
from pyiceberg.manifest import DataFile, DataFileContent


def live_entries(table):
    manifests = table.current_snapshot().manifests(table.io)
    return [entry.data_file for it in manifests for entry in it.fetch_manifest_entry(table.io)]


def test_a_file_has_one_deletion_vector(lakelet_hms, peers):
    merge = """MERGE INTO v USING (SELECT {} AS id) AS s ON v.id = s.id
               WHEN MATCHED THEN UPDATE SET n = 1"""
    lakelet_hms.query(
        """CREATE TABLE v WITH (format = 'iceberg', 'format-version' = '3')
           AS SELECT value AS id, 0 AS n FROM range(5)""",
        *map(merge.format, [1, 2, 3]),
    )
    deletes = [
        it for it in live_entries(peers.pyiceberg("v")) if it.content != DataFileContent.DATA
    ]
    assert [it.record_count for it in deletes] == [3]


def test_new_columns_get_ids_above_the_nested_ones(lakelet_hms, peers):
    lakelet_hms.query(
        "CREATE TABLE ids (id INT, s STRUCT<a: INT, b: INT>) WITH (format = 'iceberg')",
        "ALTER TABLE ids ADD COLUMN u STRUCT<x: INT, y: ARRAY<INT>>",
        "ALTER TABLE ids ADD COLUMN last INT",
    )
    table = peers.pyiceberg("ids")
    names = ["u", "u.x", "u.y", "u.y.element", "last"]
    assert [table.schema().find_field(name).field_id for name in names] == [5, 6, 7, 8, 9]
    assert table.metadata.last_column_id == 9


def test_bounds_without_a_count_of_nulls_drop_no_file(lakelet_hms, peers):
    lakelet_hms.query("CREATE TABLE uncounted (x INT) WITH (format = 'iceberg')")
    table, rows = peers.pyiceberg("uncounted"), pa.table({"x": pa.array([5, None], pa.int32())})
    (written,) = _dataframe_to_data_files(table.metadata, rows, table.io)
    kept = ["content", "file_path", "file_format", "partition", "record_count"]
    kept += ["file_size_in_bytes", "lower_bounds", "upper_bounds"]
    file = DataFile.from_args(**{name: getattr(written, name) for name in kept})
    file.spec_id = 0
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        append.append_data_file(file)
    assert lakelet_hms.query("DELETE FROM uncounted WHERE x > 0", "FROM uncounted") == [(None,)]


def test_sails_equality_deletes_stay_in_force(lakelet_hms, peers, sail, trino, schema, tmp_path):
    sail.query(
        f"""CREATE TABLE t USING iceberg LOCATION '{(tmp_path / "t").as_uri()}'
            TBLPROPERTIES ('format-version' = '2', 'write.delete.mode' = 'merge-on-read')
            AS SELECT id, 0 AS n FROM range(6)""",
        "DELETE FROM t WHERE id IN (1, 4)",
    )
    newest = max(tmp_path.glob("t/metadata/*.metadata.json"))
    rows = lakelet_hms.query(
        f"""CREATE EXTERNAL TABLE keyed
            WITH (format = 'iceberg', metadata_location = '{newest}', writable = true)""",
        "UPDATE keyed SET id = 1 WHERE id = 2",
        "ALTER TABLE keyed SET TBLPROPERTIES ('write.update.mode' = 'copy-on-write')",
        "UPDATE keyed SET id = 4 WHERE id = 3",
        "SELECT id FROM keyed ORDER BY id",
    )
    contents = {it.content for it in live_entries(peers.pyiceberg("keyed"))}
    assert DataFileContent.EQUALITY_DELETES in contents
    assert rows == [(0,), (1,), (4,), (5,)]
    assert trino.query(f"SELECT id FROM iceberg.{schema}.keyed ORDER BY id") == rows
