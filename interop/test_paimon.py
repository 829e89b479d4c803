"""Tables that Java Paimon makes through its Hive catalog give the answers that Java gives."""

from functools import partial

import pytest

from fixtures import paimon, paimon_steps
from fixtures.paimon_steps import Steps
from peers.rows import assert_same_rows

FILE_FORMATS = ["parquet", "orc", "avro"]
REFUSED = {paimon.ignored_deletes, paimon.default_value}

TABLES = {f"java_{write.__name__}": write for write in paimon.JAVA_TABLES if write not in REFUSED}
for file_format in FILE_FORMATS:
    in_format = {"file.format": file_format}
    TABLES[f"types_{file_format}"] = partial(paimon.types, file_format=file_format)
    TABLES[f"key_types_{file_format}"] = partial(paimon.types, file_format=file_format, key=["id"])
    TABLES[f"vectors_{file_format}"] = partial(paimon.deletion_vectors, options=in_format)


def table(write):
    TABLES[write.__name__] = write
    return write


@table
def parquet_manifests(steps):
    paimon.keys(steps, {"manifest.format": "parquet"})


@table
def orc_index_manifest(steps):
    paimon.deletion_vectors(steps, {"manifest.format": "orc"})


@table
def compacted(steps):
    steps.create(paimon.ID_AND_VALUE, ["id"], options={"bucket": "3"})
    steps.write(*[(n, "old") for n in range(30)])
    steps.write(*[(n, "new") for n in range(0, 30, 4)])
    steps.compact()
    steps.write((1, "last"), paimon_steps.Delete((2, "old")))


@table
def partitions_in_the_metastore(steps):
    options = {"metastore.partitioned-table": "true"}
    steps.create({"id": "INT", "p": "STRING"}, partition=["p"], options=options)
    steps.write((1, "a/b c"), (2, "x=y%z"), (3, "é"))


@table
def partition_types(steps):
    keys = {"b": "BOOLEAN", "n": "DECIMAL(20, 2)", "ltz": "TIMESTAMP(6) WITH LOCAL TIME ZONE"}
    steps.create({"id": "INT"} | keys, partition=list(keys))
    steps.write((1, True, "-1.50", "2026-01-02T03:04:05.000006"), (2, None, None, None))


@table
def changed_types(steps):
    changes = [
        ("DOUBLE", 1e7, "STRING"),
        ("FLOAT", 0.1, "STRING"),
        ("DOUBLE", 1.005, "DECIMAL(4, 2)"),
        ("DOUBLE", -1.9, "INT"),
        ("DECIMAL(6, 3)", "-1.255", "DECIMAL(5, 2)"),
        ("DECIMAL(6, 3)", "1.250", "STRING"),
        ("BOOLEAN", True, "STRING"),
        ("INT", 2, "BOOLEAN"),
        ("INT", 7, "DECIMAL(12, 2)"),
        ("STRING", "42", "BIGINT"),
        ("STRING", "too long", "VARCHAR(3)"),
        ("STRING", "a", "CHAR(3)"),
        ("STRING", "2026-01-02", "DATE"),
        ("DATE", "1969-12-31", "STRING"),
        ("DATE", "1969-12-31", "TIMESTAMP(6)"),
        ("TIMESTAMP(6)", "2026-01-02T03:04:05.999999", "TIMESTAMP(3)"),
        ("TIMESTAMP(6)", "2026-01-02T03:04:00", "STRING"),
        ("TIMESTAMP(3)", "2026-01-02T23:04:05", "DATE"),
    ]
    steps.create({f"c{i}": old for i, (old, _, _) in enumerate(changes)})
    steps.write([value for _, value, _ in changes], [None] * len(changes))
    for i, (_, _, new) in enumerate(changes):
        steps.alter("retype", f"c{i}", new)


VERSIONS = {
    "VERSION AS OF 2": ("java_history", {"scan.snapshot-id": "2"}),
    "VERSION AS OF 'first'": ("java_history", {"scan.tag-name": "first"}),
    "VERSION AS OF 'side'": ("java_history$branch_side", {}),
}


@pytest.fixture(scope="module")
def java_rows(metastore, schema):
    """What Java reads from each table, and from each of the versions of `java_history`."""
    tables = [Steps(name) for name in TABLES]
    for steps in tables:
        TABLES[steps.table](steps)
        steps.read()
    for name, options in VERSIONS.values():
        tables.append(Steps(name))
        tables[-1].read(options)
    catalog = {"metastore": "hive", "uri": metastore.uri, "warehouse": metastore.warehouse.as_uri()}
    answers = paimon_steps.run(catalog, schema, tables)
    return dict(zip([*TABLES, *VERSIONS], answers, strict=True))


@pytest.mark.parametrize("reader", ["shared", "library"])
@pytest.mark.parametrize("name", TABLES)
def test_rows_are_those_that_java_reads(java_rows, lakelet_hms, name, reader):
    rows = lakelet_hms.query(f"SET lakelet.scan.reader = '{reader}'", f"SELECT * FROM {name}")
    assert rows
    assert_same_rows(rows, java_rows[name])


@pytest.mark.parametrize("file_format", FILE_FORMATS)
def test_each_type_alone(java_rows, lakelet_hms, file_format):
    """One column that only the library reads would send all the others to it too."""
    name = f"types_{file_format}"
    rows = java_rows[name]
    queries = [f"SELECT '{column}' AS name, id AS n, {column} FROM {name}" for column in rows[0]]
    expected = [(column, row["id"], value) for row in rows for column, value in row.items()]
    assert_same_rows(lakelet_hms.query(*queries), expected)


@pytest.mark.parametrize("clause", VERSIONS)
def test_old_versions_are_those_that_java_reads(java_rows, lakelet_hms, clause):
    assert_same_rows(lakelet_hms.query(f"SELECT * FROM java_history {clause}"), java_rows[clause])


@pytest.mark.parametrize("name", ["java_types", "partitions_in_the_metastore"])
def test_a_registered_table_has_the_record_that_java_writes(
    java_rows, lakelet_hms, metastore, schema, name
):
    with metastore.client() as client:
        theirs = client.get_table(schema, name)
        options = f"format = 'paimon', location = '{theirs.sd.location}'"
        lakelet_hms.query(f"CREATE EXTERNAL TABLE {name}_again WITH ({options})")
        ours = client.get_table(schema, f"{name}_again")

    def essence(record):
        return (
            [(column.name, column.type) for column in record.sd.cols],
            [(key.name, key.type) for key in record.partitionKeys],
            (record.sd.inputFormat, record.sd.outputFormat, record.sd.serdeInfo.serializationLib),
            (record.parameters["table_type"], record.parameters["storage_handler"]),
        )

    assert essence(ours) == essence(theirs)
    assert ours.tableType == "EXTERNAL_TABLE"
    assert_same_rows(lakelet_hms.query(f"SELECT * FROM {name}_again"), java_rows[name])
