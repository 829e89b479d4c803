"""What is typed in Spark's or Trino's dialect gets that engine's answer, or is refused."""

from contextlib import contextmanager
from functools import partial

import pytest

from bench import engines, lakes, suites
from dialects import spark_help, tpcds, trino_calls
from dialects.answers import Tally, attempt, of_lakelet, of_spark
from peers.lakelet_server import query, start_server

LEAST_SHARE = 0.75


@contextmanager
def speaking(dialect, lakelet, folder):
    with start_server(lakelet, folder / "server") as server, server.connect() as connection:
        query(connection, f"SET lakelet.dialect = '{dialect}'")
        yield partial(of_lakelet, connection)


def compared(ours, theirs, queries):
    tally = Tally()
    for sql in queries:
        tally.add(sql, ours(sql), attempt(theirs, sql))
    print(f"{len(tally.same)} same, {len(tally.refused)} refused: {tally.share:.1%}")
    assert not tally.different, "\n".join(map(str, tally.different.items()))
    return tally


def test_the_examples_in_the_help_of_spark(spark, lakelet, tmp_path):
    with speaking("spark", lakelet, tmp_path) as ours:
        examples = [spark_help.comparable(spark, sql) for sql in spark_help.examples(spark)]
        tally = compared(ours, partial(of_spark, spark), examples)
    assert len(examples) > 900
    assert tally.share >= LEAST_SHARE


def test_calls_of_the_functions_of_trino(trino, lakelet, tmp_path):
    with speaking("trino", lakelet, tmp_path) as ours:
        tally = compared(ours, trino.query, trino_calls.calls())
    assert tally.share >= LEAST_SHARE
    functions = trino_calls.functions(trino)
    answered = {name for name in functions if trino_calls.is_answered(name, tally)}
    print(f"{len(answered)} of {len(functions)} functions. Not: {sorted(functions - answered)}")
    assert len(answered) >= LEAST_SHARE * len(functions)


@pytest.fixture(scope="module")
def sales(tmp_path_factory, trino, schema):
    tables = suites.tables(tmp_path_factory.mktemp("tpcds"), "tpcds", "0.1")
    engines.trino(trino, lakes.in_format(tables, "hive"), schema)


@pytest.mark.usefixtures("sales")
def test_tpcds_as_spark_answers_it(spark, schema, lakelet_hms, tmp_path, request):
    spark.query(f"USE {schema}")
    request.addfinalizer(lambda: spark.query("USE default"))
    with speaking("spark", lakelet_hms, tmp_path) as ours:
        assert len(compared(ours, partial(of_spark, spark), tpcds.queries("spark")).same) == 99


@pytest.mark.usefixtures("sales")
def test_tpcds_as_trino_answers_it(trino, schema, lakelet_hms, tmp_path):
    theirs = partial(trino.query, f"USE hive.{schema}")
    with speaking("trino", lakelet_hms, tmp_path) as ours:
        assert len(compared(ours, theirs, tpcds.queries("trino")).same) == 99
