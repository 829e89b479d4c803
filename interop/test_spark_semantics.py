"""What Spark means by a table beyond its files: defaults, lengths, zones and calendars."""

import pytest

from peers.rows import assert_same_rows

ZONE = "SET TIME ZONE 'Asia/Shanghai'"


@pytest.fixture
def in_spark(spark, schema):
    def run(*statements):
        spark.session.catalog.clearCache()
        return spark.query(f"USE {schema}", *statements)

    yield run
    spark.query("USE default", "SET TIME ZONE 'UTC'")


def test_column_defaults(in_spark, lakelet_hms):
    in_spark(
        "CREATE TABLE defaults (id INT, s STRING DEFAULT 'x') USING parquet",
        "INSERT INTO defaults (id) VALUES (1)",
        "ALTER TABLE defaults ADD COLUMNS"
        " (c BIGINT DEFAULT 42, d DATE DEFAULT DATE '2024-02-29', m DECIMAL(5, 2) DEFAULT -1.5)",
    )
    lakelet_hms.query("INSERT INTO defaults (id) VALUES (2)")
    query = "SELECT * FROM defaults ORDER BY id"
    first, second = in_spark("REFRESH TABLE defaults", query)
    assert first[1:] == second[1:]
    assert None not in first
    assert_same_rows(lakelet_hms.query(query), [first, second])


def test_a_tables_serde_properties_reach_its_partitions(in_spark, lakelet_hms, tmp_path):
    (tmp_path / "p=1").mkdir()
    (tmp_path / "p=1" / "file").write_text("1,x\n2,NA\n")
    in_spark(
        "CREATE EXTERNAL TABLE later (a INT, b STRING) PARTITIONED BY (p INT)"
        f" STORED AS TEXTFILE LOCATION '{tmp_path}'",
        "MSCK REPAIR TABLE later",
        "ALTER TABLE later SET SERDEPROPERTIES"
        " ('field.delim' = ',', 'serialization.null.format' = 'NA')",
    )
    query = "SELECT a, b FROM later ORDER BY a"
    assert lakelet_hms.query(query) == in_spark(query) == [(1, "x"), (2, None)]


def test_char_is_padded_by_both(in_spark, lakelet_hms):
    in_spark(
        "CREATE TABLE chars (c CHAR(5), p CHAR(3)) USING parquet PARTITIONED BY (p)",
        "INSERT INTO chars VALUES ('old', 'a')",
    )
    lakelet_hms.query("INSERT OVERWRITE chars PARTITION (p = 'a') SELECT 'ab'")
    in_spark("REFRESH TABLE chars", "INSERT INTO chars VALUES ('ab', 'a')")
    query = "SELECT c, p, count(*) FROM chars GROUP BY c, p"
    assert lakelet_hms.query(query) == in_spark(query) == [("ab   ", "a  ", 2)]


@pytest.mark.parametrize(
    ("stored", "is_written"),
    [
        ("USING parquet", True),
        ("STORED AS PARQUET", True),
        ("STORED AS AVRO", True),
        ("USING orc", False),
        ("USING csv", False),
        ("USING json", False),
    ],
)
def test_sessions_in_one_zone_see_one_time(stored, is_written, in_spark, lakelet_hms):
    table = stored.lower().replace(" ", "_")
    in_spark(
        ZONE,
        f"CREATE TABLE {table} (ts TIMESTAMP) {stored}",
        f"INSERT INTO {table} VALUES (TIMESTAMP '2024-01-01 07:00:00')",
    )
    if is_written:
        lakelet_hms.query(ZONE, f"INSERT INTO {table} VALUES ('2024-01-01 07:00:00')")
    query = f"SELECT hour(ts) FROM {table} WHERE ts >= '2024-01-01 00:00:00'"
    expected = [(7,)] * (1 + is_written)
    assert lakelet_hms.query(ZONE, query) == in_spark(f"REFRESH TABLE {table}", query) == expected


@pytest.mark.parametrize("file_format", ["parquet", "avro", "text"])
def test_spark_reads_a_copy_of_instants(file_format, in_spark, lakelet_hms):
    table = f"instants_{file_format}"
    lakelet_hms.query(
        ZONE,
        f"CREATE TABLE {table} WITH (format = '{file_format}')"
        " AS SELECT TIMESTAMPTZ '2024-01-01 07:00:00' AS ts",
    )
    assert in_spark(f"SELECT CAST(ts AS STRING) FROM {table}") == [("2023-12-31 23:00:00",)]


def test_old_dates_in_avro(in_spark, lakelet_hms):
    in_spark("CREATE TABLE old_dates (d DATE) STORED AS AVRO")
    lakelet_hms.query("INSERT INTO old_dates VALUES ('0001-01-01'), ('1500-06-01')")
    query = "SELECT CAST(d AS STRING) AS s FROM old_dates ORDER BY s"
    assert lakelet_hms.query(query) == in_spark(query) == [("0001-01-01",), ("1500-06-01",)]

    in_spark("INSERT INTO old_dates VALUES (DATE '1500-06-01')")
    assert "Julian or the Gregorian calendar" in lakelet_hms.error(query)
