"""Hive tables in the real metastore give the answers that Spark gives."""

import copy

import pytest
from hive_metastore.ttypes import AddPartitionsRequest, Partition

from fixtures import hive
from peers.proxy import start_proxy
from peers.rows import assert_same_rows


@pytest.fixture(scope="module")
def folder(spark, schema, tmp_path_factory):
    """Has Spark write the standard tables into the schema, and returns where their files are."""
    folder = tmp_path_factory.mktemp("hive")
    spark.query(f"USE {schema}")
    hive.write_tables(spark, folder)
    yield folder
    spark.query("USE default")


@pytest.fixture
def agree(spark, lakelet_hms, folder):
    """Checks that both engines give the same rows for a query, and that there are some."""

    def check(sql):
        # Spark misreads a NULL partition value in a text table (as a marker string, or with a cast
        # error), so it is asked about the Parquet table into which it inserted the same rows.
        expected = spark.query(sql.replace("text_partitioned", "parquet_partitioned"))
        assert expected, "the query tests nothing"
        assert_same_rows(lakelet_hms.query(sql), expected, ordered="ORDER BY" in sql)

    return check


@pytest.mark.parametrize(
    "table",
    [
        "parquet_types",
        "text_types",
        "parquet_partitioned",
        "text_partitioned",
        "text_delimited",
        "parquet_evolved",
    ],
)
def test_whole_table(agree, table):
    agree(f"SELECT * FROM {table}")


def test_text_partitions_that_spark_can_read_itself(spark, lakelet_hms, folder):
    sql = "SELECT * FROM text_partitioned WHERE p IS NOT NULL AND n IS NOT NULL"
    expected = spark.query(sql)
    assert len(expected) == 7
    assert_same_rows(lakelet_hms.query(sql), expected)


@pytest.mark.parametrize("table", ["parquet_types", "text_types"])
@pytest.mark.parametrize(
    "condition",
    [
        "s = ''",
        "s IS NULL",
        "s = 'NULL'",
        "s LIKE '%日本%'",
        "NOT b",
        "i64 = 9223372036854775807",
        # Together they need 39 digits. Spark rounds the literal, so it is not near a value.
        "wide < 0.00000000016",
        "d < DATE '1970-01-01'",
        "ts > TIMESTAMP '2024-02-29 01:02:03.456788'",
        "st.x IS NULL",
        "m['a'] = 1",
    ],
)
def test_filter_on_column(agree, table, condition):
    agree(f"SELECT id FROM {table} WHERE {condition}")


@pytest.mark.parametrize("table", ["parquet_partitioned", "text_partitioned"])
@pytest.mark.parametrize(
    "condition",
    [
        "p = 'a b'",
        "p = 'a/b=c%2F'",
        "p = '日本'",
        "p IN ('12:30#?', 'plain', 'missing')",
        "p LIKE 'It_s+'",
        "p <> 'plain'",
        "p IS NULL",
        "p IS NULL OR n = 10",
        "p < 'a'",
        "n > 2",
        "n < 0 AND id > 9",
        "n IS NULL AND p IS NOT NULL",
        "upper(p) = 'PLAIN' OR s = '八'",
    ],
)
def test_filter_on_partition(agree, table, condition):
    agree(f"SELECT * FROM {table} WHERE {condition}")


@pytest.mark.parametrize("stored_as", ["parquet", "text"])
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) AS n FROM {0}_partitioned WHERE p = 'missing'",
        "SELECT count(*) AS a, count(s) AS b, count(p) AS c FROM {0}_partitioned",
        "SELECT p, sum(id) AS total, max(s) AS top FROM {0}_partitioned GROUP BY p",
        "SELECT DISTINCT n FROM {0}_partitioned ORDER BY n NULLS FIRST",
        "SELECT id FROM {0}_partitioned ORDER BY p DESC NULLS LAST, id LIMIT 3",
        "SELECT min(ts) AS a, max(ts) AS b, sum(narrow) AS c, avg(f64) AS d FROM {0}_types",
        "SELECT l.id, r.id AS other FROM {0}_partitioned l JOIN text_partitioned r ON l.p = r.p",
        "SELECT p.id, t.s FROM {0}_partitioned p LEFT JOIN parquet_types t ON p.n = t.id",
        "SELECT p.id FROM {0}_partitioned p JOIN text_types t ON p.n = t.id WHERE t.s = ''",
    ],
)
def test_aggregate_and_join(agree, stored_as, sql):
    agree(sql.format(stored_as))


@pytest.mark.parametrize(
    "condition", ["added IS NULL", "added = 'new'", "i > 2147483646", "f > 1", "d = 999.99"]
)
def test_filter_on_added_and_widened_columns(agree, condition):
    agree(f"SELECT * FROM parquet_evolved WHERE {condition}")


@pytest.mark.parametrize("stored_as", ["PARQUET", "TEXTFILE"])
def test_column_added_after_a_partition_was_written(spark, agree, stored_as):
    table = f"grown_{stored_as}"
    spark.query(
        f"CREATE TABLE {table} (id INT) PARTITIONED BY (p STRING) STORED AS {stored_as}",
        f"INSERT INTO {table} VALUES (1, 'old')",
        f"ALTER TABLE {table} ADD COLUMNS (added STRING)",
        f"INSERT INTO {table} VALUES (2, 'x', 'new')",
    )
    agree(f"SELECT * FROM {table}")


@pytest.mark.parametrize("stored_as", ["PARQUET", "TEXTFILE"])
def test_partitions_are_read_where_they_are_registered(spark, agree, folder, stored_as):
    table = f"scattered_{stored_as}"
    spark.query(
        f"CREATE EXTERNAL TABLE {table} (id INT) PARTITIONED BY (p STRING)"
        f" STORED AS {stored_as} LOCATION '{folder / table}'",
        f"ALTER TABLE {table} ADD PARTITION (p = 'away') LOCATION '{folder}/{table} apart/p=lie'",
        f"INSERT INTO {table} PARTITION (p = 'away') VALUES (1)",
        f"INSERT INTO {table} VALUES (2, 'home'), (3, 'dropped')",
        f"ALTER TABLE {table} DROP PARTITION (p = 'dropped')",
    )
    assert list((folder / table / "p=dropped").glob("part-*")), "its files should stay behind"
    agree(f"SELECT * FROM {table}")
    agree(f"SELECT id FROM {table} WHERE p = 'away'")


def test_partitions_have_their_own_serde(spark, metastore, schema, agree):
    spark.query(
        "CREATE TABLE mixed (id INT, s STRING) PARTITIONED BY (p STRING) STORED AS TEXTFILE",
        "INSERT INTO mixed VALUES (1, 'a,b', 'default')",
        "CREATE TABLE commas (id INT, s STRING) ROW FORMAT DELIMITED FIELDS TERMINATED BY ','",
        "INSERT INTO commas VALUES (2, 'two')",
        "CREATE TABLE columnar (id INT, s STRING) STORED AS PARQUET",
        "INSERT INTO columnar VALUES (3, 'three')",
    )
    # Spark has no SET FILEFORMAT, so the other two tables' storage is adopted over Thrift.
    with metastore.client() as client:
        for name in ["commas", "columnar"]:
            storage = client.get_table(schema, name).sd
            client.add_partition(Partition([name], schema, "mixed", sd=storage, parameters={}))
    spark.query("REFRESH TABLE mixed")

    assert spark.query("SELECT s FROM mixed ORDER BY id") == [("a,b",), ("two",), ("three",)]
    agree("SELECT * FROM mixed")


def test_datasource_table(spark, agree):
    spark.query(
        "CREATE TABLE datasource (Id INT, s STRING, P STRING, n INT)"
        " USING parquet PARTITIONED BY (P, n)",
        f"INSERT INTO datasource VALUES {hive.PARTITIONED_ROWS}",
    )
    agree("SELECT * FROM datasource")
    agree("SELECT id FROM datasource WHERE p = 'a b'")


@pytest.mark.parametrize("table", ["parquet_partitioned", "text_partitioned"])
def test_data_files(spark, lakelet_hms, folder, table):
    def path(uri):
        return "/" + uri.removeprefix("file:").lstrip("/")

    expected = [(str(file), file.stat().st_size) for file in (folder / table).rglob("part-*")]
    assert len(expected) == len(spark.query(f"SHOW PARTITIONS {table}"))
    assert list((folder / table).rglob(".*.crc")), "there should be hidden files to leave out"

    actual = lakelet_hms.query(f"SELECT * FROM `{table}$data_files`")
    assert_same_rows([(path(file), size) for file, size in actual], expected)


def test_partitions(spark, lakelet_hms, folder):
    spark.query(
        f"CREATE EXTERNAL TABLE listed {hive.PARTITIONED} STORED AS PARQUET"
        f" LOCATION '{folder}/listed'",
        f"INSERT INTO listed VALUES {hive.PARTITIONED_ROWS}",
        "INSERT INTO listed VALUES (11, 'a second file', 'plain', 1)",
        "ALTER TABLE listed ADD PARTITION (p = 'empty', n = 0)",
    )
    expected = []
    for (name,) in spark.query("SHOW PARTITIONS listed"):
        sizes = [file.stat().st_size for file in (folder / "listed" / name).glob("part-*")]
        expected.append((name, len(sizes), sum(sizes)))

    assert {count for _, count, _ in expected} == {0, 1, 2}
    assert_same_rows(lakelet_hms.query("SELECT * FROM `listed$partitions`"), expected)


@pytest.mark.parametrize(
    ("table", "definition"),
    [
        ("parquet_types", f"{hive.TYPES} STORED AS PARQUET"),
        ("text_types", f"{hive.TYPES} STORED AS TEXTFILE"),
        ("parquet_partitioned", f"{hive.PARTITIONED} STORED AS PARQUET"),
        ("text_partitioned", f"{hive.PARTITIONED} STORED AS TEXTFILE"),
        ("text_delimited", hive.DELIMITED),
    ],
    ids=lambda value: value if value.isidentifier() else "",
)
def test_spark_reads_what_lakelet_registered(spark, lakelet_hms, folder, table, definition):
    columns, marker, properties = definition.partition("TBLPROPERTIES")
    lakelet_hms.query(
        f"CREATE EXTERNAL TABLE again_{table} {columns}"
        f" LOCATION '{folder / table}' {marker} {properties}"
    )
    # Spark cannot read the NULL partition `n` of a text table, whoever registered it.
    readable = "n IS NOT NULL" if table == "text_partitioned" else "true"
    checks = ["DESCRIBE {}", f"SELECT * FROM {{}} WHERE {readable} ORDER BY id"]
    if "PARTITIONED" in definition:
        lakelet_hms.query(f"MSCK REPAIR TABLE again_{table}")
        checks.append("SHOW PARTITIONS {}")

    for sql in checks:
        assert spark.query(sql.format(f"again_{table}")) == spark.query(sql.format(table))


def test_one_partition_of_many_takes_few_metastore_calls(spark, metastore, schema, lakelet, folder):
    spark.query(
        "CREATE TABLE many (id INT) PARTITIONED BY (p INT) STORED AS PARQUET",
        "INSERT INTO many VALUES (1, 0), (2, 1)",
    )
    with metastore.client() as client:
        template = client.get_partition(schema, "many", ["0"])
        # The rest share the files of the first, so reading one by mistake shows in the answer.
        for start in range(2, 10_000, 500):
            batch = [copy.copy(template) for _ in range(start, min(start + 500, 10_000))]
            for number, partition in enumerate(batch, start):
                partition.values = [str(number)]
            client.add_partitions_req(AddPartitionsRequest(schema, "many", batch, False, False))
        assert len(client.get_partition_names(schema, "many", -1)) == 10_000

    with start_proxy(metastore.port) as proxy:
        rows = lakelet.on(proxy.uri, schema).query("SELECT * FROM many WHERE p = 1")

    assert rows == [(2, 1)]
    assert 2 <= len(proxy.calls()) <= 5, proxy.calls()


def test_missing_table_is_named(lakelet_hms, folder):
    assert "parquet_typos" in lakelet_hms.error("SELECT * FROM parquet_typos")
