"""Other engines read and write the tables that Lakelet has compacted, vacuumed and converted."""

from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from changes.modes import FEED
from fixtures.paimon_steps import Delete, Steps
from peers.delta_rs import read_with_delta_rs
from peers.proxy import start_proxy
from peers.rows import assert_same_rows

UPKEEP = ["OPTIMIZE {0}", "VACUUM {0} RETAIN 0 HOURS FORCE"]


def upkeep(table):
    return [it.format(table) for it in UPKEEP]


@pytest.mark.parametrize("version", [2, 3])
def test_sparks_table_keeps_its_order_and_its_row_ids(version, lakelet_hms, spark3, schema):
    table = f"sorted_{version}"
    theirs = f"iceberg.{schema}.{table}"
    spark3.query(
        f"""CREATE TABLE {theirs} (id INT, name STRING, p INT) USING iceberg PARTITIONED BY (p)
            TBLPROPERTIES ('format-version' = '{version}',
                           'write.delete.mode' = 'merge-on-read')""",
        f"INSERT INTO {theirs} VALUES (1, 'ab', 0), (4, 'ba', 0), (9, 'x', 1)",
        f"INSERT INTO {theirs} VALUES (2, 'ac', 0), (3, NULL, 0), (5, 'bb', 0), (6, 'aa', 0)",
        f"DELETE FROM {theirs} WHERE id = 6",
        f"ALTER TABLE {theirs} WRITE ORDERED BY truncate(1, name) DESC NULLS FIRST, id",
    )
    lineage = ", _row_id, _last_updated_sequence_number" * (version == 3)
    before = spark3.query(f"SELECT *{lineage} FROM {theirs}")
    lakelet_hms.query(*upkeep(table))

    assert_same_rows(spark3.query(f"SELECT *{lineage} FROM {theirs}"), before)
    in_file = spark3.query(f"SELECT id FROM {theirs} WHERE p = 0 ORDER BY _pos")
    assert in_file == [(3,), (4,), (5,), (1,), (2,)]
    assert spark3.query(f"SELECT content FROM {theirs}.files") == [(0,), (0,)]
    assert spark3.query(f"SELECT operation FROM {theirs}.snapshots") == [("replace",)]
    spark3.query(f"DELETE FROM {theirs} WHERE id = 1")
    assert lakelet_hms.query(f"SELECT sum(id) FROM {table}") == [(23,)]


def test_javas_expiry_spares_what_a_restore_brings_back(lakelet_hms, spark3, schema):
    lakelet_hms.query(
        "CREATE TABLE restored WITH (format = 'iceberg') AS SELECT 1 AS id",
        "ALTER TABLE restored CREATE TAG good",
        "INSERT OVERWRITE restored VALUES (2)",
        "RESTORE TABLE restored TO VERSION AS OF 'good'",
        "ALTER TABLE restored DROP TAG good",
        "INSERT INTO restored VALUES (3)",
    )
    spark3.query(
        f"CALL iceberg.system.expire_snapshots('{schema}.restored', TIMESTAMP '2999-01-01')"
    )
    assert lakelet_hms.query("SELECT sum(id) FROM restored") == [(4,)]


def test_equality_deletes_reach_the_rows_that_a_compaction_is_moving(
    lakelet_hms, metastore, sail, trino, schema, tmp_path
):
    declare = f"CREATE TABLE t USING iceberg LOCATION '{(tmp_path / 't').as_uri()}'"
    deletes = "TBLPROPERTIES ('format-version' = '2', 'write.delete.mode' = 'merge-on-read')"
    sail.query(f"{declare} {deletes} AS SELECT id FROM range(6)", "DELETE FROM t WHERE id = 0")

    def newest():
        return max(tmp_path.glob("t/metadata/*.metadata.json"), key=lambda it: it.stat().st_mtime)

    def commit_before_the_lock(method):
        if method == "lock" and not rivals:
            rivals.append(
                sail.query(declare, "DELETE FROM t WHERE id = 4", "INSERT INTO t SELECT 9")
            )
            with metastore.client() as client:
                record = client.get_table(schema, "keyed")
                record.parameters["metadata_location"] = newest().as_uri()
                client.alter_table(schema, "keyed", record)
        return False

    lakelet_hms.query(
        f"""CREATE EXTERNAL TABLE keyed
            WITH (format = 'iceberg', metadata_location = '{newest()}', writable = true)"""
    )
    rivals = []
    with start_proxy(metastore.port, commit_before_the_lock) as thrift:
        ((_, _, rewritten, *_),) = lakelet_hms.on(thrift.uri, schema).query("OPTIMIZE keyed")

    rows = [(1,), (2,), (3,), (5,), (9,)]
    assert rivals and rewritten
    assert lakelet_hms.query("SELECT id FROM keyed ORDER BY id") == rows
    assert trino.query(f"SELECT id FROM iceberg.{schema}.keyed ORDER BY id") == rows
    # It was not run again, so the new delete is still to be applied.
    assert lakelet_hms.query("SHOW TABLES HEALTH LIKE 'keyed'")[0][4] == 1


def test_the_change_feed_of_delta_rs(lakelet_hms, peers):
    lakelet_hms.query(
        f"""CREATE TABLE fed PARTITIONED BY (p) WITH (format = 'delta', {FEED})
            AS SELECT value AS id, value % 2 AS p FROM range(6)""",
        "INSERT INTO fed VALUES (6, 0)",
    )
    peers.delta_rs("fed").update({"id": "id + 10"}, predicate="id < 2")
    lakelet_hms.query("OPTIMIZE fed", "DELETE FROM fed WHERE p = 1")
    peers.delta_rs("fed").delete("id = 4")
    lakelet_hms.query("RESTORE TABLE fed TO VERSION AS OF 5", "VACUUM fed")

    columns = ["id", "p", "_change_type", "_commit_version"]
    ours = lakelet_hms.query(f"SELECT {', '.join(columns)} FROM table_changes('fed', 0, 6)")
    theirs = peers.delta_rs("fed").load_cdf(0, 6).read_all()
    assert_same_rows(ours, pa.table(theirs).select(columns).to_pylist())
    lakelet_hms.query(*upkeep("fed"))
    theirs = read_with_delta_rs(peers.delta_rs("fed")).to_pylist()
    assert_same_rows(lakelet_hms.query("FROM fed"), theirs)


PAIMON_TABLES = {
    "appended": {"bucket": "-1"},
    "keyed": {"bucket": "2", "changelog-producer": "input"},
    "dynamic": {"bucket": "-1"},
    "vectors": {"bucket": "2", "deletion-vectors.enabled": "true"},
}


def test_java_paimon_goes_on_with_a_table(lakelet_hms, peers):
    """It expires each snapshot at its next commit, with the files that the snapshot removed."""
    brief = {"snapshot.num-retained.min": "1", "snapshot.num-retained.max": "1"}
    tables = {name: Steps(f"paimon_{name}") for name in PAIMON_TABLES}
    for name, steps in tables.items():
        key = ", PRIMARY KEY (id, p)" * (name != "appended")
        options = ", ".join(f"'{k}' = '{v}'" for k, v in (PAIMON_TABLES[name] | brief).items())
        lakelet_hms.query(
            f"""CREATE TABLE {steps.table} (id INT, n INT, p STRING {key}) PARTITIONED BY (p)
                WITH (format = 'paimon', writable = true, {options})""",
            *(f"INSERT INTO {steps.table} VALUES ({id}, 0, '{'ab'[id % 2]}')" for id in range(12)),
            *upkeep(steps.table),
            f"ALTER TABLE {steps.table} CREATE BRANCH compacted",
            f"DELETE FROM {steps.table} WHERE id = 11",
            f"ALTER TABLE {steps.table} CREATE TAG good",
            f"TRUNCATE {steps.table}",
            f"RESTORE TABLE {steps.table} TO VERSION AS OF 'good'",
            f"ALTER TABLE {steps.table} DROP TAG good",
        )
        steps.write([12, 1, "a"], *([[0, 1, "a"], Delete([1, 0, "b"])] if key else []))
        steps.write([13, 1, "b"])
        steps.read()
        steps.read({"branch": "compacted"})

    reads = iter(peers.java_paimon(list(tables.values())))
    for name, steps in tables.items():
        rows = {id: int(id > 11) for id in [*range(11), 12, 13]}
        if name != "appended":
            rows[0] = 1
            del rows[1]
        expected = [(id, n, "ab"[id % 2]) for id, n in rows.items()]
        assert_same_rows(expected, next(reads))
        assert len(next(reads)) == 12
        lakelet_hms.query(*upkeep(steps.table))
        assert_same_rows(lakelet_hms.query(f"FROM {steps.table}"), expected)
        steps.steps.clear()
        steps.write([14, 1, "a"])
        if name == "keyed":
            steps.compact()
        steps.read()
    for name, rows in zip(tables, peers.java_paimon(list(tables.values())), strict=True):
        assert_same_rows(lakelet_hms.query(f"FROM paimon_{name}"), rows)


COLUMNS = """id INT, small SMALLINT, name STRING, price DECIMAL(9, 2), x DOUBLE, day DATE,
             at TIMESTAMP, s STRUCT<a: INT, tags: ARRAY<STRING>>, m MAP<STRING, INT>"""
VALUES = """(1, 2, 'é', 1.25, 0.5, DATE '2026-01-02', TIMESTAMP '2026-01-02 03:04:05.678',
             named_struct('a', 1, 'tags', array('u')), map('k', 1), 'a b:c'),
            (2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)"""
READ = "SELECT id, small, name, price, x, day, at, s.a, s.tags, m['k'], p FROM {}"
AT = datetime(2026, 1, 2, 3, 4, 5, 678000)
ROWS = [
    (1, 2, "é", Decimal("1.25"), 0.5, date(2026, 1, 2), AT, 1, ["u"], 1, "a b:c"),
    (2, *[None] * 10),
]


@pytest.mark.parametrize(
    ("files", "target"),
    [("parquet", "iceberg"), ("orc", "iceberg"), ("avro", "iceberg"), ("parquet", "delta")],
)
def test_a_converted_table(files, target, lakelet_hms, peers, spark, spark3, trino, schema):
    table = f"{files}_to_{target}"
    last_column = ", p STRING)" if files == "avro" else ") PARTITIONED BY (p STRING)"
    spark.query(
        "SET hive.exec.dynamic.partition.mode = nonstrict",
        f"CREATE TABLE {schema}.{table} ({COLUMNS}{last_column} STORED AS {files}",
        f"INSERT INTO {schema}.{table} VALUES {VALUES}",
    )
    if files == "avro":
        assert "in milliseconds" in lakelet_hms.error(f"ALTER TABLE {table} CONVERT TO {target}")
        lakelet_hms.query(f"ALTER TABLE {table} DROP COLUMN at")
    before = lakelet_hms.query(f"FROM {table}")
    assert_same_rows(
        lakelet_hms.query(f"ALTER TABLE {table} CONVERT TO {target}", f"FROM {table}"), before
    )

    theirs = f"{target}.{schema}.{table}"
    read, rows = READ.format(theirs), ROWS
    if files == "avro":
        read, rows = read.replace(" at,", ""), [(*row[:6], *row[7:]) for row in ROWS]
    assert_same_rows(trino.query(read), rows)
    assert trino.query(f"SELECT id FROM {theirs} WHERE name = 'é' AND price > 1 AND x < 1") == [
        (1,)
    ]
    # Its old readers fail, rather than going on with the old files.
    with pytest.raises(Exception, match=r"(?i)iceberg|delta|InstantiationException"):
        spark.query(f"REFRESH TABLE {schema}.{table}", f"SELECT * FROM {schema}.{table}")

    if target == "iceberg":
        as_text = [
            [str(it) if isinstance(it, Decimal | date) else it for it in row] for row in rows
        ]
        assert_same_rows(spark3.query(read), as_text)
        nulls = ", NULL" * (7 if files == "avro" else 8)
        spark3.query(f"INSERT INTO {theirs} VALUES (3{nulls}, 'a b:c')")
    else:
        DeltaTable(peers.location(table)).update({"id": "3"}, predicate="id = 2")
        lakelet_hms.query(f"INSERT INTO {table} (id, p) VALUES (2, 'a b:c')")
    lakelet_hms.query(*upkeep(table))
    assert trino.query(f"SELECT id FROM {theirs} ORDER BY id") == [(1,), (2,), (3,)]
