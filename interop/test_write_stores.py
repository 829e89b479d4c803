"""Every format is written on every store, and through both metastores."""

from pathlib import Path

import pytest
from pyiceberg.catalog.glue import GlueCatalog

from fixtures.iceberg import hive_catalog
from writes.samples import FORMATS


def life_of_a_table(table_format, root):
    """Statements whose only rows are `LIFE`."""
    table = f"{table_format}_t"
    other_rows = "p = 'a b'" if table_format == "parquet" else "id % 2 = 1"
    return [
        f"SET hive.metastore.warehouse.dir = '{root}'",
        f"""CREATE TABLE {table} PARTITIONED BY (p) WITH (format = '{table_format}')
            AS SELECT * FROM (VALUES (1, 'a b'), (2, 'é%')) AS t (id, p)""",
        f"INSERT INTO {table} VALUES (3, 'a b')",
        f"INSERT OVERWRITE {table} VALUES (4, 'é%')",
        f"SELECT * FROM {table} ORDER BY id",
        f"ALTER TABLE {table} ADD COLUMN n INT",
        f"DELETE FROM {table} WHERE {other_rows}",
        f"SELECT id, n FROM {table}",
        f"DROP TABLE {table}",
        # This is refused unless the folder is empty again.
        f"CREATE TABLE {table} WITH (format = '{table_format}') AS SELECT 5 AS id",
        f"ALTER TABLE {table} RENAME TO {table_format}_u",
        f"SELECT * FROM {table_format}_u",
    ]


LIFE = [(1, "a b"), (3, "a b"), (4, "é%"), (4, None), (5,)]


@pytest.mark.parametrize("table_format", FORMATS)
def test_hdfs(table_format, lakelet, hdfs):
    assert lakelet.query(*life_of_a_table(table_format, f"{hdfs.uri}/written")) == LIFE


@pytest.mark.parametrize("table_format", FORMATS)
def test_azure(table_format, lakelet, azurite):
    statements = life_of_a_table(table_format, "az://lake/written")
    assert lakelet.query(azurite.create_secret(), *statements) == LIFE


@pytest.mark.parametrize("table_format", FORMATS)
def test_glue_and_minio(table_format, lakelet, moto, minio):
    schema = f"written_{table_format}"
    rows = lakelet.query(
        minio.create_secret(),
        f"ATTACH '' AS glue (TYPE glue, REGION 'us-east-1', ENDPOINT '{moto.endpoint}')",
        f"CREATE SCHEMA glue.{schema}",
        f"USE glue.{schema}",
        *life_of_a_table(table_format, "s3://lake/written"),
    )
    assert rows == LIFE
    if table_format == "iceberg":
        catalog = GlueCatalog("glue", moto.client(), **minio.options("pyiceberg"))
        table = catalog.load_table(f"{schema}.iceberg_u")
        assert table.scan().to_arrow().to_pylist() == [{"id": 5}]


def test_a_large_file_is_uploaded_in_parts(lakelet, minio):
    rows = lakelet.query(
        minio.create_secret(),
        """CREATE TABLE t WITH (format = 'text', location = 's3://lake/large')
           AS SELECT value AS id, repeat('x', 10000) AS s FROM range(2500)""",
        "SELECT count(DISTINCT id), sum(length(s)) FROM t",
    )
    assert rows == [(2500, 25_000_000)]
    (file,) = minio.client().list_objects_v2(Bucket="lake", Prefix="large/data_")["Contents"]
    assert "-" in file["ETag"]


@pytest.mark.parametrize("table_format", FORMATS)
def test_only_a_managed_tables_files_are_dropped(table_format, lakelet_hms, metastore, schema):
    folder = metastore.warehouse / f"{schema}.db" / table_format
    options = f"format = '{table_format}'"
    lakelet_hms.query(f"CREATE TABLE {table_format} WITH ({options}) AS SELECT 1 AS id")
    assert list(folder.rglob("*.parquet"))
    lakelet_hms.query(f"DROP TABLE {table_format}")
    assert not folder.exists()

    options += f", location = '{folder}'"
    lakelet_hms.query(f"CREATE EXTERNAL TABLE {table_format} WITH ({options}) AS SELECT 1 AS id")
    files = set(folder.rglob("*"))
    lakelet_hms.query(f"DROP TABLE {table_format}")
    assert list(folder.rglob("*.parquet"))
    assert set(folder.rglob("*")) == files


def test_a_renamed_iceberg_table_is_dropped_alone(lakelet_hms, metastore, schema):
    lakelet_hms.query("CREATE TABLE renamed WITH (format = 'iceberg') AS SELECT 1 AS id")
    catalog = hive_catalog(metastore)
    old = catalog.rename_table(f"{schema}.renamed", f"{schema}.renamed_old")
    rows = old.scan().to_arrow()
    old.append(rows)
    new = catalog.create_table(f"{schema}.renamed", rows.schema, location=old.location())
    new.append(rows)
    lakelet_hms.query("DROP TABLE renamed_old")
    assert lakelet_hms.query("SELECT id FROM renamed") == [(1,)]
    assert len(list(Path(old.location().removeprefix("file:")).rglob("*.parquet"))) == 1


def test_stale_row_counts_are_cleared(lakelet_hms, metastore, spark, schema):
    spark.query(
        f"CREATE TABLE {schema}.counted (id INT) PARTITIONED BY (p INT) STORED AS PARQUET",
        f"INSERT INTO {schema}.counted VALUES (1, 1)",
        f"ANALYZE TABLE {schema}.counted COMPUTE STATISTICS",
        f"ANALYZE TABLE {schema}.counted PARTITION (p = 1) COMPUTE STATISTICS",
    )

    def row_counts():
        with metastore.client() as client:
            records = [client.get_table(schema, "counted")]
            records.append(client.get_partition(schema, "counted", ["1"]))
        return [v for one in records for k, v in one.parameters.items() if k.endswith("numRows")]

    assert row_counts().count("1") >= 2
    lakelet_hms.query("INSERT INTO counted VALUES (2, 1)")
    assert "1" not in row_counts()
