"""Other engines read what Lakelet changed, and take turns with it at changing their tables."""

from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pytest

from changes.history import History
from changes.modes import FEED, MODES, VECTORS
from fixtures.paimon_steps import Delete, Steps
from peers.delta_rs import read_with_delta_rs
from peers.duckdb import connect_duckdb
from peers.rows import assert_same_rows
from writes.samples import FORMATS

ROWS = ", ".join(f"({n}, {n}, {'NULL' if n % 5 == 0 else repr('ab'[n % 2])})" for n in range(30))
SELECT_ROWS = f"SELECT * FROM (VALUES {ROWS}) AS v (id, n, p)"


def changes(table, turn):
    """Statements that every engine takes, and that touch each file again in each turn."""
    source = f"SELECT id, n, p FROM (VALUES ({turn + 10}, -1, 'a'), ({turn + 100}, -2, 'b'))"
    return [
        f"DELETE FROM {table} WHERE id % 9 = {turn}",
        f"UPDATE {table} SET n = n + 100 WHERE id % 4 = {turn}",
        f"""MERGE INTO {table} AS t USING ({source} AS v (id, n, p)) AS s ON t.id = s.id
            WHEN MATCHED THEN UPDATE SET n = s.n, p = s.p
            WHEN NOT MATCHED THEN INSERT (id, n, p) VALUES (s.id, s.n, s.p)""",
    ]


def after_turns(count):
    with connect_duckdb() as model:
        model.execute(f"CREATE TABLE t AS {SELECT_ROWS}")
        for turn in range(count):
            model.execute(";".join(changes("t", turn)))
        return model.execute("SELECT * FROM t").fetchall()


def take_turns(ours, our_table, theirs, their_table):
    """Each is a function that runs statements. The peer has the first turn."""
    for turn in range(4):
        engine, table = (ours, our_table) if turn % 2 else (theirs, their_table)
        engine(*changes(table, turn))
        assert_same_rows(ours(f"SELECT * FROM {our_table}"), after_turns(turn + 1))
        assert_same_rows(theirs(f"SELECT * FROM {their_table}"), after_turns(turn + 1))


def run_history(lakelet, table, mode):
    """Returns the rows, which are the model's."""
    history = History(table, mode, seed=len(table))
    statements = [history.create, *(history.step() for _ in range(25))]
    rows = lakelet.query(*statements, f"SELECT * FROM {table}")
    assert_same_rows(rows, history.rows())
    assert rows
    return rows


@pytest.mark.parametrize("name", [name for name in MODES if name.startswith("iceberg")])
def test_icebergs_readers(name, lakelet_hms, peers, spark3, trino, schema):
    rows = run_history(lakelet_hms, name, MODES[name])
    assert_same_rows(rows, spark3.query(f"SELECT * FROM iceberg.{schema}.{name}"))
    assert_same_rows(rows, peers.pyiceberg(name).scan().to_arrow().to_pylist())
    if "_3_" not in name:
        assert_same_rows(rows, trino.query(f"SELECT * FROM iceberg.{schema}.{name}"))


@pytest.mark.parametrize("name", [name for name in MODES if name.startswith("delta")])
def test_deltas_readers(name, lakelet_hms, peers, sail, trino, schema):
    rows = run_history(lakelet_hms, name, MODES[name])
    folder = peers.location(name).removeprefix("file:")
    assert_same_rows(rows, sail.query(f"SELECT * FROM delta.`{folder}`"))
    # Neither knows type widening.
    if "tracked" not in name:
        assert_same_rows(rows, read_with_delta_rs(peers.delta_rs(name)).to_pylist())
        # Beside any writer's deletion vectors, Trino 434 fails on a partition column.
        columns = "id, s, a, b" if "vectors" in name else "*"
        theirs = trino.query(f"SELECT {columns} FROM delta.{schema}.{name}")
        assert_same_rows(lakelet_hms.query(f"SELECT {columns} FROM {name}"), theirs)


def test_java_paimon_reads(lakelet_hms, peers):
    # Java Paimon 0.9 knows no change inside a struct.
    modes = {k: replace(v, adds_fields=False) for k, v in MODES.items() if v.format == "paimon"}
    ours = [run_history(lakelet_hms, name, mode) for name, mode in modes.items()]
    tables = [Steps(name) for name in modes]
    for steps in tables:
        steps.read()
    for rows, theirs in zip(ours, peers.java_paimon(tables), strict=True):
        # It reads a struct of NULLs as NULL.
        empty = {"x": None, "y": None}
        assert_same_rows([tuple(None if it == empty else it for it in row) for row in rows], theirs)


@pytest.mark.parametrize(
    ("version", "mode", "files"),
    [
        (2, "merge-on-read", "avro"),
        (3, "merge-on-read", "parquet"),
        (3, "copy-on-write", "parquet"),
    ],
)
def test_turns_with_spark(version, mode, files, lakelet_hms, spark3, schema):
    table = f"spark_{version}_{mode[:4]}"
    in_spark = f"iceberg.{schema}.{table}"
    modes = ", ".join(f"'write.{it}.mode' = '{mode}'" for it in ["delete", "update", "merge"])
    spark3.query(
        f"""CREATE TABLE {in_spark} USING iceberg PARTITIONED BY (p) TBLPROPERTIES
            ('format-version' = '{version}', 'write.format.default' = '{files}', {modes})
            AS {SELECT_ROWS}""",
        f"ALTER TABLE {in_spark} UNSET TBLPROPERTIES ('write.format.default')",
    )
    take_turns(lakelet_hms.query, table, spark3.query, in_spark)


@pytest.mark.parametrize("name", ["iceberg_3_rewrites", "iceberg_3_vectors"])
def test_spark_follows_the_lineage_of_rows(name, lakelet_hms, spark3, schema):
    table = f"lineage_{name}"

    def lineage():
        columns = "id, _row_id, _last_updated_sequence_number"
        rows = spark3.query(f"SELECT {columns} FROM iceberg.{schema}.{table}")
        assert len({row_id for _, row_id, _ in rows} - {None}) == len(rows)
        return {id: (row_id, version) for id, row_id, version in rows}

    create = f"CREATE TABLE {table} PARTITIONED BY (p) WITH ({MODES[name].options})"
    lakelet_hms.query(f"{create} AS {SELECT_ROWS}")
    before = lineage()
    lakelet_hms.query(
        f"UPDATE {table} SET p = 'b' WHERE id = 2",
        f"DELETE FROM {table} WHERE id = 4",
        f"UPDATE {table} SET n = 0 WHERE id = 3",
        f"INSERT INTO {table} VALUES (30, 0, 'a')",
    )
    after = lineage()
    assert after.pop(30)[1] == 5
    del before[4]
    assert after == before | {2: (before[2][0], 2), 3: (before[3][0], 4)}


@pytest.mark.parametrize(
    ("table_format", "options"),
    [
        ("iceberg", "partitioning = ARRAY['p'], format = 'ORC'"),
        ("iceberg", "partitioning = ARRAY['bucket(id, 2)'], format = 'PARQUET'"),
        ("delta", "partitioned_by = ARRAY['p'], change_data_feed_enabled = true"),
        ("delta", "checkpoint_interval = 2, column_mapping_mode = 'id'"),
    ],
)
def test_turns_with_trino(table_format, options, lakelet_hms, trino, minio, schema):
    table = f"trino_{table_format}_{len(options)}"
    in_trino, location = f"{table_format}.{schema}.{table}", f"s3://lake/{schema}/{table}"
    trino.query(
        f"CREATE TABLE {in_trino} WITH ({options}, location = '{location}') AS {SELECT_ROWS}"
    )
    if table_format == "delta":
        lakelet_hms.query(f"ALTER TABLE {table} SET TBLPROPERTIES (writable = true)")

    def ours(*statements):
        return lakelet_hms.query(minio.create_secret(), *statements)

    take_turns(ours, table, trino.query, in_trino)


def test_turns_with_sail(lakelet, sail, tmp_path):
    create = f"CREATE TABLE t USING delta LOCATION '{(tmp_path / 't').as_uri()}'"
    sail.query(f"{create} TBLPROPERTIES ({VECTORS}) AS {SELECT_ROWS}")
    lakelet.query(f"CREATE EXTERNAL TABLE t STORED AS delta LOCATION '{tmp_path}/t'")
    take_turns(lakelet.query, "t", lambda *statements: sail.query(create, *statements), "t")


def test_pyiceberg_changes_a_changed_table(lakelet_hms, peers):
    create = f"CREATE TABLE py PARTITIONED BY (p) WITH (format = 'iceberg') AS {SELECT_ROWS}"
    lakelet_hms.query(create, *changes("py", 0))
    peers.pyiceberg("py").delete("id = 7")
    rows = lakelet_hms.query(*changes("py", 1), "SELECT * FROM py")
    assert_same_rows(rows, [row for row in after_turns(2) if row[0] != 7])
    assert_same_rows(rows, peers.pyiceberg("py").scan().to_arrow().to_pylist())


@pytest.mark.parametrize("properties", [FEED, f"{FEED}, {VECTORS}"])
def test_delta_rs_reads_the_feed(properties, lakelet_hms, peers):
    table = f"feed_{len(properties)}"
    lakelet_hms.query(
        f"""CREATE TABLE {table} PARTITIONED BY (p) WITH (format = 'delta', {properties})
            AS {SELECT_ROWS} WHERE id < 5""",
        f"UPDATE {table} SET n = 10, p = 'b' WHERE id = 2",
        f"DELETE FROM {table} WHERE id = 4",
        f"""MERGE INTO {table} AS t USING (VALUES (3), (9)) AS s (id) ON t.id = s.id
            WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT (id) VALUES (s.id)""",
        f"DELETE FROM {table} WHERE p IS NULL",
    )
    feed = pa.table(peers.delta_rs(table).load_cdf(starting_version=2).read_all())
    rows = feed.select(["_commit_version", "_change_type", "id", "n", "p"]).to_pylist()
    expected = [
        (2, "update_preimage", 2, 2, "a"),
        (2, "update_postimage", 2, 10, "b"),
        (3, "delete", 4, 4, "a"),
        (4, "delete", 3, 3, "b"),
        (4, "insert", 9, None, None),
        (5, "delete", 0, 0, None),
        (5, "delete", 9, None, None),
    ]
    assert_same_rows(expected, rows)


def test_constraints_of_delta_rs_are_kept(lakelet_hms, peers):
    lakelet_hms.query(f"CREATE TABLE checked WITH (format = 'delta') AS {SELECT_ROWS}")
    peers.delta_rs("checked").alter.add_constraint({"small": "n < 1000"})
    peers.delta_rs("checked").delete("id = 7")
    assert "small" in lakelet_hms.error("UPDATE checked SET n = 1000 WHERE id = 1")
    rows = lakelet_hms.query(*changes("checked", 0), "SELECT * FROM checked")
    assert_same_rows(rows, [row for row in after_turns(1) if row[0] != 7])
    assert_same_rows(rows, read_with_delta_rs(peers.delta_rs("checked")).to_pylist())


def test_turns_with_java_paimon(lakelet_hms, peers):
    options = {
        "java_plain": {"bucket": "2"},
        "java_vectors": {"deletion-vectors.enabled": "true"},
        "java_orc": {"file.format": "orc", "changelog-producer": "input"},
    }
    lakelet_hms.query("CREATE TABLE java_anchor (id INT) WITH (format = 'paimon')")
    first, second = ([Steps("java_anchor"), *map(Steps, options)] for _ in range(2))
    for steps in first[1:]:
        steps.create({"id": "INT", "n": "INT", "p": "STRING"}, ["id"], (), options[steps.table])
        steps.write(*after_turns(0), (50, 0, "a"))
        steps.compact()
        steps.write(Delete((50, 0, "a")), after_turns(0)[1])
    peers.java_paimon(first)

    for steps in second[1:]:
        lakelet_hms.query(f"ALTER TABLE {steps.table} SET TBLPROPERTIES (writable = true)")
        lakelet_hms.query(*changes(steps.table, 0), *changes(steps.table, 1))
        steps.read()
        steps.write((50, 0, "a"), (2, 2, "a"))
        steps.compact()
    for theirs in peers.java_paimon(second):
        assert_same_rows(after_turns(2), theirs)
    for table in options:
        rows = lakelet_hms.query(f"DELETE FROM {table} WHERE id = 50", f"SELECT * FROM {table}")
        assert_same_rows(rows, after_turns(2))


@pytest.mark.parametrize("table_format", FORMATS)
def test_a_renamed_table_keeps_its_folder_and_stays_managed(table_format, lakelet_hms, peers):
    old, new = f"before_{table_format}", f"after_{table_format}"
    layout = f"PARTITIONED BY (p) WITH (format = '{table_format}')"
    lakelet_hms.query(f"CREATE TABLE {old} {layout} AS {SELECT_ROWS}")
    folder = peers.location(old)
    rows = lakelet_hms.query(f"ALTER TABLE {old} RENAME TO {new}", f"SELECT * FROM {new}")
    assert_same_rows(rows, after_turns(0))
    assert peers.location(new) == folder

    files = Path(folder.removeprefix("file:"))
    assert list(files.rglob("*.parquet"))
    lakelet_hms.query(f"DROP TABLE {new}")
    assert not list(files.rglob("*.parquet"))


@pytest.mark.parametrize("file_format", ["parquet", "orc", "text", "avro"])
def test_an_altered_hive_table(file_format, lakelet_hms, spark, trino, schema):
    table = f"hive_{file_format}"
    rows = lakelet_hms.query(
        f"CREATE TABLE old PARTITIONED BY (p) WITH (format = '{file_format}') AS {SELECT_ROWS}",
        "ALTER TABLE old ADD COLUMN more STRING",
        f"ALTER TABLE old RENAME TO {table}",
        f"INSERT INTO {table} (id, more, p) VALUES (30, 'new', 'a'), (31, 'new', 'c')",
        f"DELETE FROM {table} WHERE p = 'b' OR p IS NULL",
        f"SELECT * FROM {table}",
    )
    assert len(rows) == 14
    assert_same_rows(rows, spark.query(f"SELECT * FROM {schema}.{table}"))
    assert_same_rows(rows, trino.query(f"SELECT * FROM hive.{schema}.{table}"))
