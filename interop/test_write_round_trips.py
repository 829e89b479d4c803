"""Other engines read what Lakelet writes, and add to it. Lakelet then reads their rows."""

from datetime import date, datetime
from decimal import Decimal

import pytest
from deltalake import DeltaTable, write_deltalake
from pyarrow import compute
from pypaimon import CatalogFactory

from fixtures import paimon_steps
from fixtures.paimon_steps import Steps
from peers.delta_rs import read_with_delta_rs
from peers.rows import assert_same_rows
from writes import samples

# Hive 2 has no zoned timestamps, and its Avro keeps milliseconds.
# Its JSON has no NaN, and keeps bytes as text. ORC cannot hold the last second of 1969.
HIVE = {
    "parquet_types": ("parquet", samples.types(without=["tz"])),
    "orc_types": ("orc", samples.types(without=["tz", "ms", "us"])),
    "text_types": ("text", samples.types(without=["tz"])),
    "avro_types": ("avro", samples.types(without=["tz", "us"])),
    "json_types": ("json", samples.types(without=["tz", "nan", "bin"])),
    "parquet_typed_keys": ("parquet", samples.typed_keys("ms")),
    "parquet_odd_keys": ("parquet", samples.odd_keys()),
}
LAKE = {
    "types": samples.types(),
    "typed_keys": samples.typed_keys("us"),
    "odd_keys": samples.odd_keys("杭州"),
}


def write(lakelet, sample, table, table_format, constraint=""):
    """Returns the rows as Lakelet reads them, which must be those that it was given."""
    statements = sample.write(table, f"format = '{table_format}'", constraint)
    rows = lakelet.query(*statements, f"SELECT * FROM {table}")
    assert_same_rows(rows, sample.rows)
    return rows


def assert_has_copies(lakelet, sample, table):
    assert_same_rows(lakelet.query(f"SELECT * FROM {table}"), sample.rows_and_copies)


def copies(rows):
    return rows.set_column(0, rows.field(0), compute.add(rows["id"], 100).cast("int32"))


@pytest.mark.parametrize("name", HIVE)
def test_hive_and_trino(name, lakelet_hms, trino, schema):
    (file_format, sample), table = HIVE[name], f"trino_{name}"
    rows = write(lakelet_hms, sample, table, file_format)
    assert_same_rows(rows, trino.query(f"SELECT * FROM hive.{schema}.{table}"))
    trino.query(sample.copy(f"hive.{schema}.{table}"))
    assert_has_copies(lakelet_hms, sample, table)


# Spark comes without a JSON SerDe.
@pytest.mark.parametrize("name", [name for name in HIVE if name != "json_types"])
def test_hive_and_spark(name, lakelet_hms, spark, schema):
    (file_format, sample), table = HIVE[name], f"spark_{name}"
    rows = write(lakelet_hms, sample, table, file_format)
    assert_same_rows(rows, spark.query(f"SELECT * FROM {schema}.{table}"))
    spark.query(sample.copy(f"{schema}.{table}"))
    assert_has_copies(lakelet_hms, sample, table)


def test_hive_csv(lakelet_hms, spark, trino, schema):
    rows = [("a,b", 'say "hi"'), ("", "back\\slash é")]
    lakelet_hms.query(
        "CREATE TABLE csv (a STRING, b STRING) WITH (format = 'csv')",
        "INSERT INTO csv VALUES " + ", ".join(f"('{a}', '{b}')" for a, b in rows),
    )
    assert sorted(spark.query(f"SELECT * FROM {schema}.csv")) == sorted(rows)
    assert sorted(trino.query(f"SELECT * FROM hive.{schema}.csv")) == sorted(rows)
    trino.query(f"INSERT INTO hive.{schema}.csv VALUES ('by', 'Trino \"x\" \\')")
    spark.query(f"INSERT INTO {schema}.csv VALUES ('by', 'Spark \"x\" \\\\')")
    expected = [*rows, ("by", 'Trino "x" \\'), ("by", 'Spark "x" \\')]
    assert_same_rows(lakelet_hms.query("SELECT * FROM csv"), expected)


@pytest.mark.parametrize("name", LAKE)
@pytest.mark.parametrize("table_format", ["iceberg", "delta"])
def test_trino(table_format, name, lakelet_hms, trino, minio, schema):
    """On MinIO, the only store where Trino adds to a Delta table."""
    sample, table = LAKE[name], f"trino_{table_format}_{name}"
    if table == "trino_delta_odd_keys":
        sample = samples.odd_keys()  # Trino writes only ASCII values there.
    options = f"format = '{table_format}', location = 's3://lake/{schema}/{table}'"
    secret, read = minio.create_secret(), f"SELECT * FROM {table}"
    rows = lakelet_hms.query(secret, *sample.write(table, options), read)
    assert_same_rows(rows, sample.rows)
    in_trino = f"{table_format}.{schema}.{table}"
    assert_same_rows(rows, trino.query(f"SELECT * FROM {in_trino}"))
    # Wrong bounds or partition values would have Trino skip the file.
    for key in sample.columns.keys() - {"nan", "items", "m", "r"}:
        found = f"SELECT id FROM {in_trino} WHERE {key} = (SELECT max({key}) FROM {in_trino})"
        assert len(trino.query(found)) == 1, key
    trino.query(sample.copy(in_trino))
    assert_same_rows(lakelet_hms.query(secret, read), sample.rows_and_copies)


@pytest.mark.parametrize("name", LAKE)
def test_pyiceberg(name, lakelet_hms, peers):
    sample, table = LAKE[name], f"pyiceberg_{name}"
    rows = write(lakelet_hms, sample, table, "iceberg")
    theirs = peers.pyiceberg(table).scan().to_arrow()
    assert_same_rows(rows, theirs.to_pylist())
    peers.pyiceberg(table).append(copies(theirs))
    assert_has_copies(lakelet_hms, sample, table)


@pytest.mark.parametrize("name", LAKE)
def test_delta_rs(name, lakelet_hms, peers):
    sample, table = LAKE[name], f"delta_rs_{name}"
    rows = write(lakelet_hms, sample, table, "delta")
    theirs = read_with_delta_rs(peers.delta_rs(table))
    assert_same_rows(rows, theirs.to_pylist())
    write_deltalake(peers.delta_rs(table), copies(theirs), mode="append")
    assert_has_copies(lakelet_hms, sample, table)


@pytest.mark.parametrize(
    ("column_type", "values"),
    [
        ("BOOLEAN", "(true), (false)"),
        ("FLOAT", "(0.1), (-3)"),
        ("DOUBLE", "(1.5), (1e300)"),
        ("DOUBLE", "(1.5), ('NaN'::DOUBLE)"),
        ("DOUBLE", "(1.5), ('-Infinity'::DOUBLE)"),
        ("DECIMAL(38, 10)", "(100000.5), (-1234567890123456789.0123456789)"),
        ("DECIMAL(20, 0)", "(99999999999999999999), (1)"),
        ("TIMESTAMP", "('9999-12-31 23:59:59.999999'), ('2026-01-01')"),
        ("BINARY", "('a'::BYTEA), ('b'::BYTEA)"),
    ],
)
def test_delta_rs_finds_each_row_by_a_filter(column_type, values, lakelet, tmp_path):
    lakelet.query(
        f"CREATE TABLE t (x {column_type}, s STRUCT<n: INT>) "
        f"WITH (format = 'delta', location = '{tmp_path}/t')",
        f"INSERT INTO t (x) VALUES {values}",
    )
    files = DeltaTable(tmp_path / "t").to_pyarrow_dataset()
    first = files.to_table()["x"][0]
    assert files.to_table(filter=compute.field("x") == first).num_rows == 1
    assert files.to_table(filter=compute.field("s").is_null()).num_rows == 2


def test_a_delta_checkpoint_alone_is_enough(lakelet_hms, peers, trino, schema, tmp_path):
    lakelet_hms.query(
        f"""CREATE TABLE summed (id INT, p STRING) PARTITIONED BY (p)
            WITH (format = 'delta', location = '{tmp_path}/summed')""",
        *(f"INSERT INTO summed VALUES ({n}, '{n % 2} a')" for n in range(8)),
        "INSERT OVERWRITE summed VALUES (8, '0 a')",
        "INSERT INTO summed VALUES (9, NULL)",
    )
    for version in range(10):
        (tmp_path / f"summed/_delta_log/{version:020}.json").unlink()
    rows = lakelet_hms.query("SELECT * FROM summed")
    assert sorted(number for number, _ in rows) == [1, 3, 5, 7, 8, 9]
    assert_same_rows(rows, trino.query(f"SELECT * FROM delta.{schema}.summed"))
    assert_same_rows(rows, read_with_delta_rs(peers.delta_rs("summed")).to_pylist())


@pytest.mark.parametrize(
    ("table_format", "options"),
    [
        ("iceberg", "partitioning = ARRAY['p']"),
        ("iceberg", "partitioning = ARRAY['p'], format = 'ORC'"),
        ("delta", "partitioned_by = ARRAY['p'], checkpoint_interval = 2"),
        ("delta", "partitioned_by = ARRAY['p'], column_mapping_mode = 'id'"),
    ],
)
def test_trinos_table_with_deleted_rows(table_format, options, lakelet_hms, trino, minio, schema):
    table = f"changed_{table_format}_{len(options)}"
    in_trino = f"{table_format}.{schema}.{table}"
    trino.query(
        f"""CREATE TABLE {in_trino} WITH ({options}, location = 's3://lake/{schema}/{table}')
            AS SELECT * FROM (VALUES (1, 1), (2, 1), (3, 2), (4, 2)) AS t (id, p)""",
        f"DELETE FROM {in_trino} WHERE id IN (1, 3)",
    )
    if table_format == "delta":
        refusal = lakelet_hms.error(minio.create_secret(), f"INSERT INTO {table} VALUES (0, 0)")
        assert "also written by Trino" in refusal
        lakelet_hms.query(f"ALTER TABLE {table} SET TBLPROPERTIES (writable = true)")
    rows = lakelet_hms.query(
        minio.create_secret(),
        f"INSERT INTO {table} VALUES (1, 1), (3, 2)",
        f"INSERT OVERWRITE {table} PARTITION (p = 2) VALUES (5)",
        f"SELECT * FROM {table}",
    )
    assert sorted(rows) == [(1, 1), (2, 1), (5, 2)]
    assert_same_rows(rows, trino.query(f"SELECT * FROM {in_trino}"))


def test_iceberg_transforms_agree_with_trinos(lakelet_hms, trino, schema):
    in_trino = f"iceberg.{schema}.transformed"
    sample = samples.types()
    keys = "bucket(7, i32), bucket(7, s), bucket(7, d38), truncate(2, v), month(d), hour(us)"
    create, insert = sample.write("transformed", "format = 'iceberg'")
    lakelet_hms.query(create.replace(" WITH ", f" PARTITIONED BY ({keys}) WITH "), insert)
    trino.query(sample.copy(in_trino))
    counts = trino.query(f'SELECT record_count FROM iceberg.{schema}."transformed$partitions"')
    assert counts == [(2,), (2,), (2,)]


def as_paimon_step(value):
    match value:
        case bytes():
            return value.hex()
        case datetime():
            return value.replace(tzinfo=None).isoformat()
        case float():
            return str(value).replace("nan", "NaN").replace("inf", "Infinity")
        case date() | Decimal():
            return str(value)
        case dict():
            return [as_paimon_step(entry) for entry in value.items()]
        case list() | tuple():
            return [as_paimon_step(item) for item in value]
    return value


def test_java_paimon(lakelet_hms, peers):
    tables = {f"java_{name}": (sample, "") for name, sample in LAKE.items()}
    tables["java_keyed"] = (LAKE["types"], ", PRIMARY KEY (id)")
    written, scripts = [], []
    for table, (sample, constraint) in tables.items():
        written.append(write(lakelet_hms, sample, table, "paimon", constraint))
        scripts.append(Steps(table))
        scripts[-1].read()
        scripts[-1].write(*as_paimon_step(sample.rows_and_copies[len(sample.rows) :]))
    for ours, theirs in zip(written, peers.java_paimon(scripts), strict=True):
        assert_same_rows(ours, theirs)
    for table, (sample, _) in tables.items():
        assert_has_copies(lakelet_hms, sample, table)


@pytest.mark.parametrize(("bucket", "file_format"), [(3, "orc"), (-1, "parquet")])
def test_paimon_upserts_alternate_with_javas(bucket, file_format, lakelet_hms, peers):
    """A key that the two put in different buckets would be there twice."""
    table = f"upserts_{abs(bucket)}"
    lakelet_hms.query(
        f"""CREATE TABLE {table} (id INT, k STRING, v STRING, PRIMARY KEY (id, k))
            WITH (format = 'paimon', bucket = {bucket}, 'file.format' = '{file_format}',
                  writable = true)""",
        f"INSERT INTO {table} SELECT value, repeat('é', value), 'first' FROM range(12)",
    )
    steps, read = Steps(table), Steps(table)
    if bucket > 0:
        steps.write(*[(n, "é" * n, "java") for n in range(4, 12)])
    steps.compact()
    peers.java_paimon([steps])
    rows = lakelet_hms.query(
        f"INSERT INTO {table} SELECT value, repeat('é', value), 'last' FROM range(8, 12)",
        f"SELECT * FROM {table}",
    )
    versions = ["first", "java" if bucket > 0 else "first", "last"]
    assert_same_rows(rows, [(n, "é" * n, versions[n // 4]) for n in range(12)])
    read.read()
    assert_same_rows(rows, peers.java_paimon([read])[0])


def test_paimon_on_s3_needs_no_setting_beside_javas_lock(lakelet_hms, peers, minio, schema):
    secret = minio.create_secret()
    options = f"WITH (format = 'paimon', location = 's3://lake/{schema}/locked')"
    lakelet_hms.query(secret, f"CREATE TABLE locked (id INT, p INT) {options}")
    peers.insert_one_by_one("paimon", "locked", [(1, 1)])
    rows = lakelet_hms.query(secret, "INSERT INTO locked VALUES (2, 2)", "SELECT * FROM locked")
    assert sorted(rows) == [(1, 1), (2, 2)]
    # Java would lock the first name, not this one.
    again = f"CREATE EXTERNAL TABLE again {options}"
    assert "Java" in lakelet_hms.error(secret, again, "INSERT INTO again VALUES (3, 3)")


def test_paimon_tables_of_javas(lakelet_hms, metastore, schema):
    """Java spells these NULLs at greater length, and keeps ORC and Avro files beside ours."""
    wide = {"ts": "TIMESTAMP(6)", "d": "DECIMAL(25, 0)"}
    tables = [Steps(name) for name in ("nulls", "null_ours", "in_orc", "in_avro")]
    nulls, ours, in_orc, in_avro = tables
    nulls.create({"id": "INT"} | wide, partition=list(wide))
    nulls.write((1, None, None), (2, None, "1"), (3, "2026-01-01T00:00:00", None))
    ours.create({"id": "INT"} | wide, partition=list(wide))
    for steps in (in_orc, in_avro):
        steps.create({"id": "INT"}, options={"file.format": steps.table.removeprefix("in_")})
        steps.write((1,))
    catalog = {"metastore": "hive", "uri": metastore.uri, "warehouse": metastore.warehouse.as_uri()}
    paimon_steps.run(catalog, schema, tables)

    assert "`writable = true`" in lakelet_hms.error("INSERT INTO in_orc VALUES (2)")
    lakelet_hms.query(
        *(f"ALTER TABLE {steps.table} SET TBLPROPERTIES (writable = true)" for steps in tables),
        "INSERT OVERWRITE nulls VALUES (4, NULL, NULL)",
        "INSERT OVERWRITE nulls PARTITION (ts = NULL, d = 1) SELECT 0 WHERE false",
        "INSERT INTO null_ours VALUES (1, NULL, NULL), (2, NULL, 1)",
        "INSERT INTO in_orc VALUES (2)",
        "INSERT INTO in_avro VALUES (2)",
    )
    reads = [Steps(steps.table) for steps in tables]
    reads[1].overwrite((3, None, None))
    for steps in reads:
        steps.read()
    answers = paimon_steps.run(catalog, schema, reads)
    ids = [sorted(row["id"] for row in rows) for rows in answers]
    assert ids == [[3, 4], [2, 3], [1, 2], [1, 2]]


@pytest.mark.parametrize("name", LAKE)
def test_pypaimon(name, lakelet_hms, metastore, schema):
    sample, table = LAKE[name], f"pypaimon_{name}"
    rows = write(lakelet_hms, sample, table, "paimon")
    catalog = CatalogFactory.create({"warehouse": str(metastore.warehouse)})
    paimon = catalog.get_table(f"{schema}.{table}")
    reading, writing = paimon.new_read_builder(), paimon.new_batch_write_builder()
    theirs = reading.new_read().to_arrow(reading.new_scan().plan().splits())
    assert_same_rows(rows, theirs.to_pylist())
    writer = writing.new_write()
    writer.write_arrow(copies(theirs))
    writing.new_commit().commit(writer.prepare_commit())
    writer.close()
    assert_has_copies(lakelet_hms, sample, table)
