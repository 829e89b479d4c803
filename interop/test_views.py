"""Views that Spark and Trino create give here the answers that they give there."""

import pytest

from peers.rows import assert_same_rows
from views import queries, tables
from views.queries import HIVE_AND_SPARK, NUMBERS, TEXT, TIMES, each_row

EXPLODED = "SELECT id, e.n FROM t LATERAL VIEW explode(a) e AS n"
UNNESTED = "SELECT id, e.n FROM t CROSS JOIN UNNEST(a) AS e (n)"

SPARK_VIEWS = {
    "ansi": each_row(NUMBERS, TEXT, TIMES, HIVE_AND_SPARK, queries.SPARK),
    "forgiving": each_row(NUMBERS, HIVE_AND_SPARK, queries.SPARK, queries.FORGIVING),
    "exploded": EXPLODED,
    **queries.RELATIONS,
}

TRINO_VIEWS = {
    "expressions": each_row(NUMBERS, TEXT, TIMES, queries.TRINO),
    "unnested": UNNESTED,
    **queries.RELATIONS,
}


@pytest.fixture(scope="module", autouse=True)
def written(spark, schema):
    spark.query(f"USE {schema}", *tables.STATEMENTS)
    yield
    spark.query("USE default", "RESET spark.sql.ansi.enabled")


@pytest.mark.parametrize("name", SPARK_VIEWS)
def test_view_of_spark(spark, lakelet_hms, name):
    expected = spark.query(
        f"SET spark.sql.ansi.enabled = {name != 'forgiving'}",
        f"CREATE VIEW spark_{name} AS {SPARK_VIEWS[name]}",
        f"SELECT * FROM spark_{name}",
    )
    assert expected
    assert_same_rows(lakelet_hms.query(f"SELECT * FROM spark_{name}"), expected)


@pytest.mark.parametrize("name", TRINO_VIEWS)
def test_view_of_trino(trino, schema, lakelet_hms, name):
    expected = trino.query(
        f"USE hive.{schema}",
        f"CREATE VIEW trino_{name} AS {TRINO_VIEWS[name]}",
        f"SELECT * FROM trino_{name}",
    )
    assert expected
    assert_same_rows(lakelet_hms.query(f"SELECT * FROM trino_{name}"), expected)


def test_a_view_keeps_its_schema_and_its_columns(spark, schema, metastore, lakelet):
    expected = spark.query(
        # Hive has no such type, so the views' columns are only in Spark's own parameters.
        "CREATE TABLE growing USING PARQUET AS SELECT 1 AS a, TIMESTAMP_NTZ '2026-01-01' AS b",
        "CREATE VIEW inner_view (Number, `Its Time`) AS SELECT * FROM growing",
        "CREATE VIEW outer_view AS SELECT *, number + 1 AS Next FROM inner_view",
        "ALTER TABLE growing ADD COLUMNS (c INT)",
        "SELECT * FROM outer_view",
    )
    elsewhere = lakelet.on(metastore.uri)
    assert_same_rows(elsewhere.query(f"SELECT * FROM {schema}.outer_view"), expected)
    described = elsewhere.query(f"DESCRIBE {schema}.outer_view")
    assert [row[0] for row in described] == ["Number", "Its Time", "Next"]


def test_a_refused_view_names_the_construct_and_shows_its_text(trino, schema, lakelet_hms):
    trino.query(f"CREATE VIEW hive.{schema}.rough AS SELECT word_stem(s) n FROM hive.{schema}.t")
    assert "word_stem(string)" in lakelet_hms.error("SELECT * FROM rough")
    [(statement,)] = lakelet_hms.query("SHOW CREATE TABLE rough")
    assert f"SELECT word_stem(s) n\nFROM\n  hive.{schema}.t" in statement


@pytest.mark.parametrize("dialect", ["spark", "trino"])
def test_an_engine_reads_the_views_made_in_its_dialect(dialect, request, schema, lakelet_hms):
    views = {"spark": SPARK_VIEWS, "trino": TRINO_VIEWS}[dialect].copy()
    views.pop("forgiving", None)
    engine, catalog = (
        request.getfixturevalue(dialect),
        {"spark": "spark_catalog"}.get(dialect, "hive"),
    )
    lakelet_hms.query(
        f"SET lakelet.dialect = '{dialect}'",
        *(f"CREATE VIEW our_{dialect}_{name} AS {sql}" for name, sql in views.items()),
        f"CREATE VIEW our_{dialect}_renamed AS SELECT 1 AS one",
        f"CREATE OR REPLACE VIEW our_{dialect}_renamed (a, b) AS SELECT id, id / 2 FROM t",
        f"CREATE VIEW our_{dialect}_listed (a, b) AS SELECT * FROM (VALUES (1, 2)) v (b, c)",
        f"CREATE VIEW our_{dialect}_unnamed AS WITH w AS (SELECT id FROM t) SELECT -id FROM w",
        f"CREATE VIEW our_{dialect}_timed AS SELECT current_timestamp AS at",
    )
    for name in [*views, "renamed", "listed", "unnamed"]:
        expected = engine.query(f"SELECT * FROM {catalog}.{schema}.our_{dialect}_{name}")
        assert expected
        assert_same_rows(lakelet_hms.query(f"SELECT * FROM our_{dialect}_{name}"), expected)
    assert engine.query(f"SELECT max(a) > 1 FROM {catalog}.{schema}.our_{dialect}_renamed") == [
        (True,)
    ]
    timed = f"SELECT at <= current_timestamp FROM {catalog}.{schema}.our_{dialect}_timed"
    assert engine.query(timed) == [(True,)]
    assert lakelet_hms.query(f"SELECT at <= now() FROM our_{dialect}_timed") == [(True,)]
    [(statement,)] = lakelet_hms.query(f"SHOW CREATE TABLE our_{dialect}_renamed")
    names = {"spark": "`a`, `b`", "trino": '"a", "b"'}[dialect]
    assert f"SELECT id, id / 2 FROM t\n) AS named ({names})" in statement
    [(statement,)] = lakelet_hms.query(f"SHOW CREATE TABLE our_{dialect}_listed")
    assert {"spark": "listed (a, b) AS", "trino": f"AS named ({names})"}[dialect] in statement


@pytest.mark.parametrize("catalog", ["hms", "glue"])
def test_a_replaced_view_has_its_new_query(catalog, lakelet_hms, moto):
    glue = f"ATTACH '' AS glue (TYPE glue, REGION 'eu-west-1', ENDPOINT '{moto.endpoint}')"
    view = f"{catalog}.replacing.v"
    lakelet_hms.query(
        glue,
        f"CREATE SCHEMA {catalog}.replacing",
        f"CREATE VIEW {view} AS SELECT 1 AS n",
        f"CREATE OR REPLACE VIEW {view} AS SELECT 2 AS n, now() AS at",
    )
    assert lakelet_hms.query(glue, f"SELECT n FROM {view}", f"DROP VIEW {view}") == [(2,)]
