"""Each kind of Hive table that Spark and Trino write, or read, gives that engine's answers."""

import pytest

from fixtures import hive
from peers.rows import assert_same_rows

OPEN_CSV = "ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.OpenCSVSerde' STORED AS TEXTFILE"
AWKWARD_STRINGS = r"""
    ('1', 'a,b'), ('2', 'q"t'), ('3', NULL), ('4', ''), ('5', 'back\\slash'), ('6', ' é ')
"""

TRINO_ROWS = r"""
    SELECT * FROM (VALUES
        (1, true, BIGINT '9223372036854775807', REAL '1.5', 2.25e-7,
         DECIMAL '-12345678901234567.89',
         VARCHAR 'héllo, "日本" \', CAST('bytes' AS VARBINARY), DATE '2024-02-29',
         TIMESTAMP '2024-02-29 01:02:03.456000', ARRAY[1, NULL],
         MAP(ARRAY[VARCHAR 'K', 'n'], ARRAY[1, NULL]),
         CAST(ROW(1, ARRAY['a', NULL]) AS ROW(x INT, y ARRAY(VARCHAR))), 'a/b'),
        (2, false, -1, 0, 0, 0, '', X'', DATE '1969-12-31', TIMESTAMP '1969-12-31 23:59:59.000000',
         ARRAY[], MAP(), CAST(ROW(NULL, ARRAY['']) AS ROW(x INT, y ARRAY(VARCHAR))), 'c'),
        (3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)
    ) AS t (id, b, i64, f32, f64, wide, s, bin, d, ts, arr, m, st, p)
"""

# Lines that no writer of these tables would make, but people and other programs do.
ODD_CSV = r'''1,plain,x
2,"a,b","c\"d"
3,"say ""hi""",x
4,,""
5,back\slash,"back\\slash"
6, "spaced" ,"tail"  ,extra
7,in"ner"quo,"closed"after

8
9,"never closed
'''
ODD_JSON = r"""{"id": 1, "S": "case", "n": 1.5, "tags": ["a", 1], "ts": "2024-02-29T09:02:03+08:00"}
{'id': 2, 's': {"K": [1, "x"]}, "n": "2", "ts": 1709168523}
{"id": "3", "s": 12, "tags": "alone", "n": NaN}

{"id": 4, "s": "\u00e9\n"} trailing
{"id": 5, "s": "cut
"""
JSON_COLUMNS = "(id INT, s STRING, n DOUBLE, tags ARRAY<STRING>, ts TIMESTAMP)"


@pytest.fixture
def agree(lakelet_hms, schema):
    def check(engine, table):
        catalog = "" if hasattr(engine, "session") else "hive."
        expected = engine.query(f"SELECT * FROM {catalog}{schema}.{table}")
        assert expected, "the query tests nothing"
        assert_same_rows(lakelet_hms.query(f"SELECT * FROM {table}"), expected)

    return check


@pytest.fixture
def table(request):
    """A name that no other test has."""
    return "".join(filter(str.isalnum, request.node.name.lower()))[4:]


@pytest.fixture
def folder_with(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "data").mkdir()
        (tmp_path / "data" / "file").write_bytes(text.encode(encoding))
        return tmp_path / "data"

    return write


@pytest.mark.parametrize(
    "kind", ["STORED AS ORC", "STORED AS AVRO", "USING parquet", "USING orc", "USING json"]
)
def test_spark_types(spark, schema, agree, table, kind):
    # Spark pads a CHAR as it reads it, and Hive's Avro writer stores it without padding.
    columns = hive.TYPES.replace(" CHAR(5)", " STRING") if "AVRO" in kind else hive.TYPES
    spark.query(
        f"CREATE TABLE {schema}.{table} {columns} {kind}",
        f"INSERT INTO {schema}.{table} VALUES {hive.TYPES_ROWS}",
    )
    agree(spark, table)


SPARK_TABLES = {
    "open csv": (f"(id STRING, s STRING) {OPEN_CSV}", AWKWARD_STRINGS),
    "csv": ("(id STRING, s STRING) USING csv OPTIONS (header 'true')", AWKWARD_STRINGS),
    "csv types": (
        "(i BIGINT, f DOUBLE, m DECIMAL(5, 2), b BOOLEAN, d DATE, ts TIMESTAMP, z TIMESTAMP_NTZ)"
        " USING csv",
        "(-1, double('-inf'), 1.5, true, DATE '2024-02-29', TIMESTAMP '2024-02-29 01:02:03.456',"
        " TIMESTAMP_NTZ '2024-02-29 01:02:03'), (1, NULL, NULL, NULL, NULL, NULL, NULL)",
    ),
    "csv options": (
        r"""(s STRING, d DATE, ts TIMESTAMP, P INT) USING csv PARTITIONED BY (P) OPTIONS (
            sep '\\t', escape '"', nullValue 'nil', multiLine 'true', dateFormat 'd MMM yy',
            timestampFormat 'dd/MM/yyyy hh:mm a', timeZone 'Asia/Tokyo')""",
        r"""('a\t"b"\nc', DATE '2024-02-09', TIMESTAMP '2024-02-29 15:02:00', 1),
            ('', NULL, NULL, 1), (NULL, NULL, NULL, NULL)""",
    ),
    "text": ("(line STRING) USING text", r"('a\u0001b'), (''), ('\\N')"),
    "bucketed": (
        "(id STRING, s STRING) USING parquet CLUSTERED BY (id) INTO 2 BUCKETS",
        AWKWARD_STRINGS,
    ),
    "zoneless": ("(t TIMESTAMP_NTZ) USING parquet", "(TIMESTAMP_NTZ '2024-01-01 00:00:00')"),
}


@pytest.mark.parametrize("kind", SPARK_TABLES)
def test_spark_table(spark, schema, agree, table, kind):
    definition, rows = SPARK_TABLES[kind]
    spark.query(
        f"CREATE TABLE {schema}.{table} {definition}", f"INSERT INTO {schema}.{table} VALUES {rows}"
    )
    agree(spark, table)


@pytest.mark.parametrize("codec", ["deflate", "snappy", "lz4", "bzip2"])
def test_hadoops_codecs(spark, schema, lakelet_hms, tmp_path, table, codec):
    # Enough text for several of Hadoop's blocks, and one line that is longer than a block.
    rows = "SELECT id, repeat('x', if(id = 7, 300000, 40)) AS s FROM range(20000)"
    spark.query(
        f"CREATE TABLE {schema}.{table} USING csv OPTIONS (compression '{codec}')"
        f" LOCATION '{tmp_path}/data' AS {rows}"
    )
    assert not list(tmp_path.rglob("*.csv")), "the files should be compressed"
    totals = "SELECT count(*) AS a, sum(id) AS b, sum(length(s)) AS c FROM"
    assert lakelet_hms.query(f"{totals} {table}") == spark.query(f"{totals} ({rows})")


SPARK_READS = {
    "open csv": (f"(a STRING, b STRING, c STRING) {OPEN_CSV}", ODD_CSV),
    "csv": ("(a INT, b STRING, c STRING) USING csv", ODD_CSV),
    "trimmed csv": (
        "(a INT, b STRING, c STRING) USING csv OPTIONS (escape '\"', emptyValue 'none',"
        " ignoreLeadingWhiteSpace 'true', ignoreTrailingWhiteSpace 'true')",
        ODD_CSV,
    ),
    "json": (f"{JSON_COLUMNS} USING json", ODD_JSON + '[{"id": 6}, {"id": 7}]\n[]\n12\n'),
    "json document": (
        f"{JSON_COLUMNS} USING json OPTIONS (multiLine 'true')",
        '[\n  {"id": 1},\n  {"id": 2,\n   "s": "x"}\n]',
    ),
    "timestamp formats": (
        "(ts TIMESTAMP) STORED AS TEXTFILE"
        " TBLPROPERTIES ('timestamp.formats' = 'dd/MM/yyyy HH:mm:ss.SSS,yyyyMMdd,millis')",
        "29/02/2024 01:02:03.5\n20240229\n1709168523456\n2024-02-29 01:02:03\nnever\n",
    ),
}


@pytest.mark.parametrize("kind", SPARK_READS)
def test_spark_reads(spark, schema, agree, folder_with, table, kind):
    definition, text = SPARK_READS[kind]
    spark.query(f"CREATE TABLE {schema}.{table} {definition} LOCATION '{folder_with(text)}'")
    agree(spark, table)


def test_encoding(spark, schema, agree, folder_with, table):
    # In GBK the second byte of 亅 is that of the delimiter.
    folder = folder_with("中文|亅\n", encoding="gbk")
    spark.query(
        f"CREATE TABLE {schema}.{table} (a STRING, b STRING) ROW FORMAT DELIMITED FIELDS TERMINATED"
        f" BY '|' LOCATION '{folder}' TBLPROPERTIES ('serialization.encoding' = 'GBK')"
    )
    agree(spark, table)


@pytest.mark.parametrize("kind", ["TEXTFILE", "JSON", "OPENX_JSON", "ORC", "PARQUET", "AVRO"])
def test_trino_types(trino, schema, agree, table, kind):
    properties = f"format = '{kind}', partitioned_by = ARRAY['p']"
    trino.query(f"CREATE TABLE hive.{schema}.{table} WITH ({properties}) AS {TRINO_ROWS}")
    agree(trino, table)


@pytest.mark.parametrize(
    "properties",
    [
        "format = 'CSV', skip_header_line_count = 1",
        "format = 'CSV', csv_separator = ';', csv_quote = '''', csv_escape = '^'",
        "format = 'ORC', bucketed_by = ARRAY['id'], bucket_count = 2",
    ],
    ids=["header", "own characters", "bucketed"],
)
def test_trino_strings(trino, schema, agree, table, properties):
    trino.query(
        f"CREATE TABLE hive.{schema}.{table} (id VARCHAR, s VARCHAR) WITH ({properties})",
        f"INSERT INTO hive.{schema}.{table} VALUES {AWKWARD_STRINGS}, ('7', 'it''s;^')",
    )
    agree(trino, table)


REGISTERED = {
    "csv": ("(a STRING, b STRING, c STRING) STORED AS CSV", ODD_CSV),
    "json": (
        f"{JSON_COLUMNS} STORED AS JSONFILE",
        '{"ID": 1, "s": 1.50, "tags": [1, null], "ts": "2024-02-29 01:02:03"}\n{"_col0": 2}\n',
    ),
    "openx": (
        f"{JSON_COLUMNS} ROW FORMAT SERDE 'org.openx.data.jsonserde.JsonSerDe'"
        " WITH SERDEPROPERTIES ('ignore.malformed.json' = 'true')",
        ODD_JSON + '[6, "by position"]\n{id: 7}\n{"id": 8, "s": bare}\n',
    ),
}


@pytest.mark.parametrize("kind", REGISTERED)
def test_trino_reads_what_lakelet_registered(trino, lakelet_hms, agree, folder_with, table, kind):
    definition, text = REGISTERED[kind]
    lakelet_hms.query(f"CREATE EXTERNAL TABLE {table} {definition} LOCATION '{folder_with(text)}'")
    agree(trino, table)


def test_symlink_manifest(trino, lakelet_hms, agree, folder_with, tmp_path, table):
    folder = folder_with(f"file:{tmp_path}/named.parquet\n")
    lakelet_hms.query(
        f"COPY (SELECT 1 AS id) TO '{tmp_path}/named.parquet'",
        f"CREATE EXTERNAL TABLE {table} (id BIGINT)"
        " ROW FORMAT SERDE 'org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe'"
        " STORED AS INPUTFORMAT 'org.apache.hadoop.hive.ql.io.SymlinkTextInputFormat'"
        " OUTPUTFORMAT 'org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat'"
        f" LOCATION '{folder}'",
    )
    agree(trino, table)
