"""Values, parameters, errors, warnings and DB-API."""

import math
import re
import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy
import pandas
import pytest

from peers.installed import REPOSITORY

pytestmark = pytest.mark.filterwarnings("error")

VALUES = [
    None,
    True,
    -(2**63),
    1.5,
    math.inf,
    "",
    "é'); DROP TABLE t; --\0",
    b"\0\xff",
    Decimal("-0.05"),
    Decimal("1" * 38),
    date(1, 1, 1),
    datetime(9999, 12, 31, 23, 59, 59, 999999),
    datetime(1969, 7, 20, 20, 17, 40, 1, tzinfo=timezone(timedelta(hours=-5))),
    time(23, 59, 59, 1),
    timedelta(days=-3, microseconds=1),
    [],
    [[1, None], [], None],
]


@pytest.mark.parametrize("value", VALUES, ids=repr)
def test_a_value_comes_back_as_it_was_bound(value, db):
    for result in [db.sql("SELECT $Value", value=value), db.sql("SELECT ?", value)]:
        ((back,),) = result.fetchall()
        assert (back, type(back)) == (value, type(value))


def test_values_that_take_another_type(db):
    given = [2**63, numpy.int32(7), numpy.bool_(True), bytearray(b"a"), (1, 2.5), Decimal("1E+2")]
    row = (Decimal(2**63), 7, True, b"a", [1.0, 2.5], Decimal(100))
    assert db.sql("SELECT ?, ?, ?, ?, ?, ?", *given).fetchall() == [row]
    fine = pandas.Timestamp("2026-01-01 00:00:00.000000001")
    assert db.sql("SELECT ? > TIMESTAMP '2026-01-01'", fine).fetchall() == [(True,)]


def test_a_value_with_no_sql_type_is_refused(api, db):
    endless = []
    endless.append(endless)
    refused = [object(), {1: 2}, [1, "a"], 10**38, Decimal("NaN"), "\ud800", endless, pandas.NaT]
    for value in [*refused, numpy.datetime64(1, "ns"), time(1, tzinfo=UTC)]:
        with pytest.raises(api.InvalidError, match=r"cannot bind the parameter \$x"):
            db.sql("SELECT $x", x=value)


def test_nested_values_and_the_sessions_zone(db):
    db.sql("SET TIME ZONE 'Asia/Kolkata'")
    result = db.sql(
        """SELECT named_struct('a', [n, NULL], 'm', map(['k'], [n])),
                  TIMESTAMPTZ '2026-01-01 00:00:00Z'
           FROM (VALUES (1), (2), (3)) AS t (n) ORDER BY n OFFSET 2"""
    )
    ((nested, instant),) = result.fetchall()
    assert nested == {"a": [3, None], "m": {"k": 3}}
    assert instant.isoformat() == "2026-01-01T05:30:00+05:30"


@pytest.mark.parametrize(
    "value",
    [
        "INTERVAL '1' MONTH",
        "CAST('2026-01-01 00:00:00.000000001' AS TIMESTAMP(9))",
        "DATE '9999-12-31' + 1",
    ],
)
def test_a_value_that_python_would_change_is_refused(value, api, db):
    result = db.sql(f"SELECT {value} AS odd")
    with pytest.raises(
        api.UnsupportedError, match="column odd has a value that Python cannot hold"
    ):
        result.fetchall()
    assert result.to_arrow().num_rows == 1


def test_each_kind_of_error_has_a_class(api):
    source = (REPOSITORY / "lakelet-core/src/error/mod.rs").read_text()
    kinds = re.findall(r"^    (\w+),$", source.split("pub enum ErrorKind")[1].split("}")[0], re.M)
    assert "UnknownOutcome" in kinds
    assert all(issubclass(getattr(api, f"{kind}Error"), api.DatabaseError) for kind in kinds)


def test_errors(api, db):
    db.sql("CREATE TABLE t (n INT)")
    failures = {
        "SELEC 1": api.SyntaxError,
        "SELECT * FROM missing": api.NotFoundError,
        "CREATE TABLE t (n INT)": api.AlreadyExistsError,
        "BEGIN": api.NotSupportedError,
        "SELECT $unbound": api.ProgrammingError,
        "SELECT 1; SELECT 2": api.ProgrammingError,
        "SELECT error('stop') FROM range(3)": api.DataError,
    }
    for statement, kind in failures.items():
        with pytest.raises(kind):
            db.cursor().execute(statement)
    with pytest.raises(api.ConfigError, match="engine.treads"):
        api.connect(settings={"engine.treads": 1})
    with pytest.raises(api.DeniedError):
        api.connect(settings={"read_only": True}).sql("INSERT INTO t VALUES (1)")
    with pytest.raises(api.Error) as failure:
        api.connect("thrift://user:hunter2@127.0.0.1:1").sql("SHOW TABLES").fetchall()
    assert "hunter2" not in str(failure.value)


def test_a_config_file(api, tmp_path):
    (tmp_path / "own.toml").write_text('[engine]\ntime_zone = "+02:00"')
    ((now,),) = api.connect(config=tmp_path / "own.toml").sql("SELECT now()")
    assert now.utcoffset() == timedelta(hours=2)


def test_a_notice_is_a_warning_and_a_count_of_rows_is_none(api, db):
    created = db.sql("CREATE TABLE t AS SELECT * FROM range(3)")
    assert (created.rowcount, repr(created)) == (3, "3 rows inserted into local.default.t")
    with pytest.warns(api.Warning, match="built in") as caught:
        db.sql("INSTALL iceberg")
    assert caught[0].filename == __file__


def test_a_result_reads_the_same_version_each_time(db):
    db.sql("CREATE TABLE t WITH (format = 'iceberg') AS SELECT 1 AS n")
    result = db.sql("SELECT n FROM t")
    assert result.fetchall() == [(1,)]
    db.sql("INSERT INTO t VALUES (2)")
    assert result.fetchall() == list(result) == [(1,)]


def test_the_first_rows_are_shown_as_text(db):
    result = db.sql("""SELECT '<script>&' || value AS "<b>" FROM range(1000000000000)""")
    html = result._repr_html_()
    assert "&lt;script&gt;&amp;" in html and "&lt;b&gt;" in html
    assert "<script>" not in html and "<b>" not in html and html.count("<tr>") == 12
    shown = "a       b\nstring  void\n------  ----\nx\\ny    NULL"
    assert repr(db.sql("SELECT ? AS a, NULL AS b", "x\ny")) == shown


def test_a_cursor(api, db):
    cursor = db.cursor()
    cursor.execute("SELECT value AS n, 'a' AS s FROM range(20000) ORDER BY n LIMIT ?", [19999])
    assert [column[:2] for column in cursor.description] == [("n", api.NUMBER), ("s", api.STRING)]
    assert (cursor.fetchone(), cursor.fetchmany(), cursor.fetchmany(0)) == (
        (0, "a"),
        [(1, "a")],
        [],
    )
    assert len(cursor.fetchmany(10000)) + len(list(cursor)) == 19997
    assert (cursor.fetchone(), cursor.fetchall()) == (None, [])
    assert cursor.execute("SELECT $a", {"a": 1}).fetchall() == [(1,)]
    with pytest.raises(api.ProgrammingError, match="come in a tuple"):
        cursor.execute("SELECT ?", "a")
    assert cursor.execute("CREATE TABLE t (n INT)").description is None
    with pytest.raises(api.InterfaceError):
        cursor.fetchall()


def test_rows_before_a_failure_never_pass_for_all(api, db):
    query = "SELECT if(value < 900000, value, error('late')) FROM range(1000000)"
    db.sql("SET datafusion.execution.target_partitions = 1")
    cursor = db.cursor().execute(query)
    for _ in range(2):
        with pytest.raises(api.Error):
            cursor.fetchall()


def test_many_rows_of_an_insert_are_one_commit(api, db):
    cursor = db.cursor().execute("CREATE TABLE t (n INT, x DOUBLE) WITH (format = 'iceberg')")
    assert (
        cursor.executemany("INSERT INTO t VALUES (?, ?)", [(1, 1), (2, 2.5), (3, None)]).rowcount
        == 3
    )
    assert db.sql('SELECT count(*) FROM "t$snapshots"').fetchall() == [(1,)]
    assert cursor.executemany("DELETE FROM t WHERE n = ?", [(1,), (2,), (9,)]).rowcount == 2
    assert cursor.executemany("INSERT INTO t VALUES (?, ?)", []).rowcount == 0
    with pytest.raises(api.NotSupportedError, match="nothing is rolled back"):
        db.rollback()
    db.rollback()
    assert db.sql("SELECT * FROM t").fetchall() == [(3, None)]


def test_a_closed_connection(api):
    with api.connect() as db:
        result, cursor = db.sql("SELECT 1"), db.cursor()
    db.close()
    for use in [result.fetchall, lambda: db.sql("SELECT 1"), lambda: cursor.execute("SELECT 1")]:
        with pytest.raises(api.InterfaceError, match="closed"):
            use()


def test_pandas_reads_through_db_api(db):
    with pytest.warns(UserWarning, match="pandas only supports SQLAlchemy"):
        frame = pandas.read_sql("SELECT ? AS n, 'a' AS s", db, params=(7,))
        parts = pandas.read_sql("SELECT * FROM range(5)", db, chunksize=2)
    assert frame.to_dict("records") == [{"n": 7, "s": "a"}]
    assert [len(part) for part in parts] == [2, 2, 1]


def test_the_stubs_are_true(environment, tmp_path):
    (packages,) = environment.glob("lib/*/site-packages")
    command = [
        sys.executable,
        "-m",
        "mypy.stubtest",
        "--mypy-config-file",
        REPOSITORY / "pyproject.toml",
    ]
    done = subprocess.run(
        [*command, "lakelet._native"],
        env={"PYTHONPATH": str(packages)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
