"""The frames of pyarrow, pandas, Polars and DuckDB, in both directions."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pandas
import polars
import pyarrow
import pytest

from peers.duckdb import connect_duckdb

LAKES = ["iceberg", "delta", "paimon"]
COLUMNS = {
    "Id": [1, 2],
    "name": ["a text of more than twelve bytes", None],
    "price": [Decimal("1.50"), None],
    "day": [date(2026, 1, 1), None],
    "seen": [datetime(2026, 1, 1, 1, 2, 3, 4), None],
    "instant": [datetime(2026, 1, 1, tzinfo=UTC), None],
    "tags": [["x", None], None],
    "point": [{"x": 1.5, "label": "p"}, None],
}
ROWS = list(zip(*COLUMNS.values(), strict=True))
FRAMES = {
    "pyarrow": lambda: pyarrow.table(COLUMNS),
    "reader": lambda: pyarrow.table(COLUMNS).to_reader(max_chunksize=1),
    "pandas": lambda: pandas.DataFrame(COLUMNS),
    "categories": lambda: pandas.DataFrame(COLUMNS).astype({"name": "category", "Id": "uint8"}),
    "polars": lambda: polars.DataFrame(COLUMNS),
    "duckdb": lambda: connect_duckdb().from_arrow(pyarrow.table(COLUMNS)),
}


@pytest.mark.parametrize("table_format", LAKES)
@pytest.mark.parametrize("kind", FRAMES)
def test_a_frame_is_queried_stored_inserted_and_merged(kind, table_format, db, lakelet):
    db.register("Frame", FRAMES[kind]())
    assert db.sql("SELECT * FROM frame ORDER BY id").fetchall() == ROWS
    db.sql(f"CREATE TABLE t WITH (format = '{table_format}') AS SELECT * FROM frame WHERE id = 1")
    merge = """MERGE INTO t USING frame f ON t.id = f.id
               WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"""
    assert db.sql(merge).rowcount == 2
    assert db.sql("INSERT INTO t SELECT * FROM frame").rowcount == 2
    assert db.sql("SELECT * FROM t ORDER BY id").fetchall() == [ROWS[0]] * 2 + [ROWS[1]] * 2
    assert lakelet.query("SELECT count(*) FROM t") == [(4,)]


def test_each_library_takes_a_result(db):
    db.register("frame", pyarrow.table(COLUMNS))
    result = db.sql("SELECT * FROM frame ORDER BY id")
    assert result.columns == list(COLUMNS)
    for table in [result.to_arrow(), pyarrow.table(result), result.to_batches().read_all()]:
        table.validate(full=True)
        assert table.to_pydict() == COLUMNS
    assert result.to_polars().rows() == polars.DataFrame(result).rows() == ROWS
    assert result.to_pandas()["name"].tolist() == COLUMNS["name"]
    assert connect_duckdb().sql("SELECT * FROM result").fetchall() == ROWS
    db.register("again", result)
    assert db.sql("SELECT * FROM again").fetchall() == ROWS


def test_no_value_is_copied(db):
    table = pyarrow.table({"n": range(1000)})
    db.register("frame", table)
    back = db.sql("SELECT n FROM frame").to_arrow()
    assert back["n"].chunk(0).buffers()[1].address == table["n"].chunk(0).buffers()[1].address


def test_pandas_keeps_every_digit_beside_a_null(db):
    big = 2**62 + 1
    frame = db.sql("SELECT n, [n, NULL] AS ns FROM (VALUES (?), (NULL)) AS t (n)", big).to_pandas()
    assert (frame["n"][0], frame["ns"][0], frame["n"].isna()[1]) == (big, [big, None], True)


def test_a_frame_with_no_rows_or_a_part_of_its_rows(db):
    table = pyarrow.table(COLUMNS)
    db.register("frame", table.slice(1))
    assert db.sql("SELECT * FROM frame").fetchall() == ROWS[1:]
    db.register("frame", table.slice(2))
    assert db.sql("SELECT * FROM frame").to_arrow().shape == (0, len(COLUMNS))


def test_forgetting_a_frame_never_drops_a_table(api, db):
    db.sql("CREATE TABLE t AS SELECT 1 AS n")
    db.register("t", pyarrow.table({"n": [2]}))
    assert db.sql("SELECT n FROM t").fetchall() == [(2,)]
    assert (db.unregister("T"), db.unregister("t")) == (True, False)
    assert db.sql("SELECT n FROM t").fetchall() == [(1,)]


def test_what_is_no_frame_or_fails_is_not_registered(api, db):
    def failing():
        yield pyarrow.record_batch({"n": [1]})
        raise ValueError("the source broke")

    with pytest.raises(TypeError, match="a list has no __arrow_c_stream__"):
        db.register("frame", [1])
    reader = pyarrow.RecordBatchReader.from_batches(pyarrow.schema({"n": "int64"}), failing())
    with pytest.raises(api.InvalidError, match="the source broke"):
        db.register("frame", reader)
    assert not db.unregister("frame")


def test_a_failure_reaches_each_reader(api, db):
    result = db.sql("SELECT if(value < 90000, value, error(?)) FROM range(100000)", "late\0")
    for read in [result.to_arrow, result.to_pandas, result.to_polars, result.fetchall]:
        with pytest.raises(api.InvalidError, match="late"):
            read()
    with pytest.raises(pyarrow.ArrowException, match="late"):
        pyarrow.table(result)
    with pytest.raises(api.UnsupportedError, match="has a NUL"):
        db.sql('SELECT 1 AS "a\0b"').to_arrow()


def test_an_endless_result_is_read_by_batch(db):
    with db.sql("SELECT * FROM range(1000000000000000)").to_batches() as batches:
        assert all(batches.read_next_batch().num_rows for _ in range(100))


@pytest.mark.parametrize("table_format", LAKES)
def test_a_merge_through_the_real_metastore(table_format, api, lakelet_hms, metastore, schema):
    table = f"{schema}.merged_{table_format}"
    rows = "SELECT * FROM (VALUES (1, 'old'), (2, 'old')) AS t (id, state)"
    lakelet_hms.query(f"CREATE TABLE {table} WITH (format = '{table_format}') AS {rows}")
    db = api.connect(metastore.uri)
    db.register("updates", pandas.DataFrame({"id": [2, 3], "state": ["new", "new"]}))
    db.sql(
        f"""MERGE INTO {table} t USING updates u ON t.id = u.id
            WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"""
    )
    expected = [(1, "old"), (2, "new"), (3, "new")]
    assert lakelet_hms.query(f"SELECT * FROM {table} ORDER BY id") == expected
