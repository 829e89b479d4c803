"""An Iceberg REST catalog: logins, names, views, lost replies, and other engines beside Lakelet."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import quote

import duckdb
import pyarrow as pa
import pytest
import requests
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import CommitFailedException, ValidationException

from peers import process
from peers.certificates import make_certificates
from peers.duckdb import connect_duckdb
from peers.rest_catalog import CLIENT_ID, CLIENT_SECRET, TOKEN, refusal, start_rest_catalog
from peers.web import Reply, json_reply, serve_web

CREATE = "CREATE TABLE t AS SELECT 1::INT AS id"


@pytest.fixture
def warehouse(tmp_path):
    return tmp_path / "warehouse"


@pytest.fixture
def pyiceberg(rest, warehouse):
    return RestCatalog("lake", uri=rest.uri, warehouse=str(warehouse), token=TOKEN)


def one_row(id):
    return pa.table({"id": pa.array([id], pa.int32())})


def is_commit(call):
    return call.method == "POST" and "/tables/" in call.path


def test_a_query_takes_three_calls_and_the_next_one(lakelet_rest, rest):
    lakelet_rest.query(CREATE)
    rest.take_calls()
    assert lakelet_rest.query("FROM t", "SELECT count(*) FROM t AS a, t AS b") == [(1,), (1,)]
    assert rest.take_calls() == ["POST tokens", "GET config", "GET t", "GET t"]


def test_a_token_is_renewed_when_it_ages_and_when_it_is_refused(lakelet_rest, rest):
    lakelet_rest.query(CREATE)

    def revoke_after_a_load(call, carry_out):
        reply = carry_out()
        if call.path.endswith("/t"):
            rest.tokens.clear()
        return reply

    rest.meddles = revoke_after_a_load
    lakelet_rest.query("INSERT INTO t VALUES (2)")
    assert rest.take_calls()[-3:] == ["POST t", "POST tokens", "POST t"]

    def take_half_its_life(call, carry_out):
        reply = carry_out()
        time.sleep(1.1 * call.path.endswith("/t"))
        return reply

    rest.meddles, rest.token_seconds = take_half_its_life, 2
    assert lakelet_rest.query("SELECT count(*) FROM t", "SELECT sum(id) FROM t") == [(2,), (3,)]
    assert rest.take_calls()[-3:] == ["GET t", "POST tokens", "GET t"]


def test_signatures_are_botocores(lakelet, rest, warehouse):
    rest.signing_name = "glue"
    signing = rest.attached(lakelet, warehouse, signing_name="glue", region="eu-west-1")
    table = '"a b.ü+%".t'
    rows = signing.query(
        *['CREATE SCHEMA "a b"', 'CREATE SCHEMA "a b.ü+%"', f"CREATE TABLE {table} AS SELECT 1"],
        *["SHOW SCHEMAS LIKE 'a%'", f"FROM {table}", f"DROP TABLE {table}"],
    )
    assert rows == [("a b",), ("a b.ü+%",), (1,)]
    wrong = signing.with_catalog("lake", region="us-east-1")
    assert "check `signing_name`, `region`" in wrong.doctor()


def test_names_keep_their_case_and_listings_come_in_pages(lakelet_rest, pyiceberg):
    for namespace in [("Sales",), ("Sales", "EU"), ("dotted.name",)]:
        pyiceberg.create_namespace(namespace)
    for id, name in enumerate(["Orders", "a", "b", "Twin", "TWIN"]):
        pyiceberg.create_table(("Sales", "EU", name), one_row(0).schema).append(one_row(id))
    pyiceberg.create_table(("dotted.name", "t"), one_row(0).schema)

    assert lakelet_rest.query("SHOW SCHEMAS") == [
        ("default",),
        ("dotted.name",),
        ("sales",),
        ("sales.eu",),
    ]
    assert lakelet_rest.query('SHOW TABLES IN "sales.eu"') == [
        ("a",),
        ("b",),
        ("orders",),
        ("twin",),
    ]
    assert lakelet_rest.query('FROM "sales.eu".orders', 'FROM "dotted.name".t') == [(0,)]
    assert "SQL cannot tell apart" in lakelet_rest.error('FROM "sales.eu".twin')
    assert "already exists" in lakelet_rest.error('CREATE TABLE "sales.eu".orders (id INT)')
    assert "already exists" in lakelet_rest.error("CREATE SCHEMA sales")
    lakelet_rest.query(
        'INSERT INTO "sales.eu".orders VALUES (7)',
        'ALTER TABLE "sales.eu".orders RENAME TO sales.moved',
    )
    assert pyiceberg.load_table("Sales.moved").scan().to_arrow().num_rows == 2


def test_views_run_in_their_dialect(lakelet_rest, rest, warehouse):
    lakelet_rest.query(
        "CREATE SCHEMA other",
        "CREATE TABLE other.t AS SELECT 7::INT AS id, now() AS at, {'a': [1]} AS s",
    )
    inner = {"type": "list", "element-id": 5, "element": "long", "element-required": False}
    types = {
        "at": "timestamptz",
        "s": {
            "type": "struct",
            "fields": [{"id": 4, "name": "a", "required": False, "type": inner}],
        },
    }
    for dialect, half in {"spark": "double", "trino": "int", "dremio": "int"}.items():
        fields = [
            {"id": id, "name": name, "required": False, "type": it}
            for id, (name, it) in enumerate(({"half": half} | types).items(), 1)
        ]
        text = {"type": "sql", "dialect": dialect, "sql": "SELECT id / 2 AS half, at, s FROM t"}
        version = {
            "version-id": 1,
            "timestamp-ms": 1,
            "schema-id": 0,
            "summary": {},
            "default-namespace": ["other"],
            "representations": [text],
        }
        view = {
            "name": dialect,
            "schema": {"type": "struct", "fields": fields},
            "view-version": version,
            "properties": {},
        }
        address = f"{rest.uri}/v1/{quote(str(warehouse), safe='')}/namespaces/default/views"
        requests.post(
            address, json=view, headers={"Authorization": f"Bearer {TOKEN}"}
        ).raise_for_status()

    assert lakelet_rest.query("SHOW TABLES") == [("dremio",), ("spark",), ("trino",)]
    rows = lakelet_rest.query(
        *(f"SELECT half, s, at < now() FROM {it}" for it in ["spark", "trino"])
    )
    assert rows == [(3.5, {"a": [1]}, True), (3, {"a": [1]}, True)]
    assert "the dialect `dremio`" in lakelet_rest.error("FROM dremio")


def test_views_are_created_replaced_and_dropped(lakelet_rest, rest, warehouse):
    lakelet_rest.query(
        "CREATE TABLE t AS SELECT 7 AS id",
        "CREATE VIEW v (half, s) AS SELECT id / 2, {'a': [id]} FROM t",
    )
    assert lakelet_rest.query("SELECT half, s FROM v") == [(3, {"a": [7]})]
    replace = "CREATE OR REPLACE VIEW v AS SELECT id / 2.0::DOUBLE AS half FROM t"
    assert lakelet_rest.query(replace, "FROM v") == [(3.5,)]
    in_spark = ["SET lakelet.dialect = 'spark'", "CREATE OR REPLACE VIEW v AS SELECT 1 AS half"]
    assert "loss of view dialects" in lakelet_rest.error(*in_spark)

    address = f"{rest.uri}/v1/{quote(str(warehouse), safe='')}/namespaces/default/views/v"
    stored = requests.get(address, headers={"Authorization": f"Bearer {TOKEN}"}).json()["metadata"]
    dialects = [version["representations"][0]["dialect"] for version in stored["versions"]]
    assert dialects == ["lakelet", "lakelet"]
    assert lakelet_rest.query("DROP VIEW v", *in_spark, "SELECT * FROM v") == [(1,)]
    assert "already exists" in lakelet_rest.error("CREATE VIEW t AS SELECT 1 AS id")
    assert lakelet_rest.query("DROP VIEW v", "SHOW TABLES") == [("t",)]


STATEMENTS = {
    "INSERT INTO t VALUES (2)": ("SELECT count(*) FROM t", [(2,)]),
    "ALTER TABLE t ADD COLUMN n INT": ("FROM t", [(1, None)]),
    "ALTER TABLE t CREATE TAG first": ("FROM t VERSION AS OF 'first'", [(1,)]),
    "CREATE TABLE u AS FROM t": ("FROM u", [(1,)]),
}


@pytest.mark.parametrize("lost", [None, Reply(504)], ids=["hang_up", "gateway"])
@pytest.mark.parametrize("statement", STATEMENTS)
def test_a_lost_reply_is_looked_up_and_never_repeated(statement, lost, lakelet_rest, rest):
    lakelet_rest.query(CREATE)
    rest.take_calls()
    rest.meddles = lambda call, carry_out: [carry_out(), lost][is_commit(call)]
    check, rows = STATEMENTS[statement]
    assert lakelet_rest.query(statement, check) == rows
    assert sum(map(is_commit, rest.calls)) == 1


@pytest.mark.parametrize("statement", STATEMENTS)
def test_a_commit_that_lands_late_has_its_files(statement, lakelet_rest, rest):
    lakelet_rest.query(CREATE)
    held = []
    rest.meddles = lambda call, carry_out: (
        held.append(carry_out) if is_commit(call) else carry_out()
    )
    assert "not known whether the commit took effect" in lakelet_rest.error(statement)
    assert [carry_out().status for carry_out in held] == [200]
    check, rows = STATEMENTS[statement]
    assert lakelet_rest.query(check) == rows


@pytest.mark.parametrize("statement", [it for it in STATEMENTS if "ALTER" not in it])
def test_a_commit_that_a_proxy_sends_twice_counts_once(statement, lakelet_rest, rest):
    lakelet_rest.query(CREATE)
    rest.meddles = lambda call, carry_out: [carry_out() for _ in range(1 + is_commit(call))][-1]
    check, rows = STATEMENTS[statement]
    assert lakelet_rest.query(statement, check) == rows


@pytest.mark.parametrize("can_stage", [True, False])
def test_a_failed_creation_leaves_no_table(can_stage, lakelet_rest, rest, warehouse):
    def without_staging(call, carry_out):
        stages = call.path.endswith("/tables") and json.loads(call.body or "{}").get("stage-create")
        return refusal(400, "BadRequest", "no staging") if stages and not can_stage else carry_out()

    rest.meddles = without_staging
    lakelet_rest.error("CREATE TABLE u AS SELECT 1 / (99999 - value) AS x FROM range(100000)")
    assert not list(warehouse.rglob("*.parquet"))
    assert lakelet_rest.query(CREATE, "CREATE TABLE v AS FROM t LIMIT 0", "SHOW TABLES") == [
        ("t",),
        ("v",),
    ]


def test_files_go_only_with_purge_and_a_foreign_table_is_not_taken_over(lakelet_rest, warehouse):
    lakelet_rest.query(CREATE, "DROP TABLE t")
    (file,) = warehouse.rglob("*.metadata.json")
    register = f"CREATE EXTERNAL TABLE u WITH (metadata_location = '{file}'"
    assert "add `writable = true`" in lakelet_rest.error(f"{register})")
    assert lakelet_rest.query(f"{register}, writable = true)", "FROM u") == [(1,)]
    assert "it was registered" in lakelet_rest.error("VACUUM u")
    assert "only tables of format iceberg" in lakelet_rest.error(
        "CREATE TABLE d (id INT) STORED AS ORC"
    )
    lakelet_rest.query("DROP TABLE u PURGE")
    assert not list(warehouse.rglob("*.parquet"))


def test_pyiceberg_and_duckdb_race_lakelet(lakelet_rest, rest, pyiceberg, warehouse):
    lakelet_rest.query("CREATE TABLE t (id INT)")
    rounds = 6

    def with_lakelet(sql):
        lakelet_rest.query(sql, "OPTIMIZE t")

    def with_pyiceberg(sql):
        while True:
            with suppress(CommitFailedException, ValidationException):
                table = pyiceberg.load_table("default.t")
                if sql.startswith("DELETE"):
                    return table.delete(sql.split("WHERE ")[1])
                return table.append(
                    pa.concat_tables(
                        one_row(int(it.strip("()"))) for it in sql.split("VALUES ")[1].split(", ")
                    )
                )

    def with_duckdb(sql):
        with connect_duckdb("avro", "httpfs", "iceberg") as database:
            database.execute(
                f"ATTACH '{warehouse}' AS lake "
                f"(TYPE iceberg, ENDPOINT '{rest.uri}', TOKEN '{TOKEN}')"
            )
            while True:
                try:
                    return database.execute(sql.replace(" t ", ' lake."default".t '))
                except duckdb.Error as error:
                    if "409" not in str(error) and "onflict" not in str(error):
                        raise

    def write(first, run):
        for id in range(first, first + 2 * rounds, 2):
            run(f"INSERT INTO t VALUES ({id}), ({id + 1})")
            run(f"DELETE FROM t WHERE id = {id + 1}")

    writers = {100: with_lakelet, 200: with_lakelet, 300: with_pyiceberg, 400: with_duckdb}
    with ThreadPoolExecutor(len(writers)) as pool:
        list(pool.map(write, writers, writers.values()))
    expected = [id for first in writers for id in range(first, first + 2 * rounds, 2)]
    assert lakelet_rest.query("FROM t ORDER BY id") == [(id,) for id in expected]
    assert sorted(pyiceberg.load_table("default.t").scan().to_arrow()["id"].to_pylist()) == expected


def test_a_token_goes_to_no_other_host(lakelet_rest, rest):
    lakelet_rest.query(CREATE)
    strays = []
    with serve_web(strays.append) as other:
        rest.overrides = {"uri": other, "oauth2-server-uri": other}
        assert lakelet_rest.with_variables(HTTP_PROXY=other, ALL_PROXY=other).query("FROM t") == [
            (1,)
        ]
        rest.meddles = lambda call, _: Reply(307, headers={"Location": other + call.target})
        assert "307" in lakelet_rest.error("FROM t")
    assert not strays
    for options in ["TOKEN 'x'", "CLIENT_SECRET 'x', OAUTH2_SERVER_URI 'https://login.invalid'"]:
        attach = f"ATTACH 'http://catalog.invalid' AS c (TYPE iceberg_rest, {options})"
        assert "in the clear" in lakelet_rest.error(attach)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"token": "a-stale-token"}, "check that the catalog's `token` is right"),
        ({"token": ""}, "give the catalog a `token`"),
        ({"client_id": CLIENT_ID, "client_secret": "a-stale-secret"}, "check `client_id`"),
        ({"token": TOKEN, "warehouse": "prodd"}, "check the catalog's `warehouse`"),
    ],
)
def test_the_doctor_names_a_wrong_option(options, said, lakelet, rest):
    report = (
        rest.attached(lakelet, "/warehouse")
        .with_catalog("lake", **{"client_id": "", "client_secret": ""} | options)
        .doctor()
    )
    assert said in report and "a-stale" not in report and CLIENT_SECRET not in report


def test_the_doctor_names_a_wrong_server(lakelet, rest):
    def report(uri):
        return lakelet.with_catalog(
            "lake", type="iceberg_rest", uri=uri, token=TOKEN, timeout="2s"
        ).doctor()

    assert "check the path in the catalog's `uri`" in report(rest.uri + "/wrong")
    assert "does not speak TLS" in report(rest.uri.replace("http", "https"))
    with process.closed_port() as port:
        assert "cannot be reached" in report(f"127.0.0.1:{port}")
    for answer, said in [
        (lambda _: Reply(200, b"<html>Log in</html>"), "not that of an Iceberg REST catalog"),
        (lambda _: json_reply({"namespaces": [], "next-page-token": "again"}), "never end"),
        (lambda _: time.sleep(3), "timed out"),
    ]:
        with serve_web(answer) as uri:
            assert said in report(uri)


def test_tls_and_a_proxy(lakelet, rest_handlers, tmp_path):
    certificates = make_certificates(tmp_path)
    with start_rest_catalog(rest_handlers, certificates) as rest:
        untrusting = rest.attached(lakelet, tmp_path)
        assert "set the catalog's `tls_ca`" in untrusting.doctor()
        trusting = untrusting.with_catalog("lake", tls_ca=str(certificates.authority))
        assert trusting.query("CREATE SCHEMA s", "SHOW SCHEMAS") == [("s",)]

        tunnels = set()
        with serve_web(lambda call: tunnels.add((call.method, call.target))) as proxy:
            proxied = trusting.with_variables(HTTPS_PROXY=proxy)
            assert "HTTPS_PROXY" in proxied.error("SHOW SCHEMAS")
            assert proxied.with_variables(NO_PROXY="127.0.0.1").query("SHOW SCHEMAS") == [("s",)]
            glue = f"ATTACH '' AS g (TYPE glue, REGION 'eu-west-1', ENDPOINT 'https://localhost:{rest_handlers.port}')"
            proxied.error(glue, "SHOW SCHEMAS IN g")
        assert tunnels == {
            ("CONNECT", rest.uri.split("/")[2]),
            ("CONNECT", f"localhost:{rest_handlers.port}"),
        }
