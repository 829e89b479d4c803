"""Keys that a REST catalog lends. Lakelet has none of its own for these stores."""

import base64
import hmac
import time
from urllib.parse import unquote, urlencode

import pytest

from changes.history import History
from changes.modes import MODES
from changes.upkeep import KeptHistory
from peers import azurite as azure
from peers.http_proxy import start_http_proxy
from peers.lakelet_server import query, start_server
from peers.web import Reply, serve_web

FILES = 40
SLOW_FILES = (
    f"CREATE TABLE t PARTITIONED BY (p) AS SELECT value AS id, value AS p FROM range({FILES})"
)


@pytest.fixture
def store(minio):
    with start_http_proxy(minio.port) as proxy:
        # MinIO's own keys last for 15 minutes at least, so the proxy ends them.
        proxy.key_seconds, proxy.ends = 900, {}
        proxy.has_expired = lambda request: time.time() > proxy.ends.get(request.session_token, 0)
        yield proxy


@pytest.fixture
def borrower(lakelet, rest, minio, store, tmp_path):
    """Each table's keys open only its own folder."""

    def vend(location):
        keys = minio.limited_keys("lake", "s3:*", folder=location.removeprefix("s3://lake/") + "/")
        end = store.ends[keys["session_token"]] = time.time() + store.key_seconds
        return {
            "s3.access-key-id": keys["key_id"],
            "s3.secret-access-key": keys["secret"],
            "s3.session-token": keys["session_token"],
            "s3.session-token-expires-at-ms": str(int(end * 1000)),
            "s3.endpoint": store.endpoint,
        }

    client = minio.client()
    rest.vends = vend
    rest.uploads = lambda file, text: client.put_object(
        Bucket="lake", Key=file.removeprefix("s3://lake/"), Body=text
    )
    attached = rest.attached(lakelet, f"s3://lake/rest/{tmp_path.name}").with_variables(
        AWS_ENDPOINT_URL=store.endpoint
    )
    attached.query("CREATE SCHEMA default")
    return attached


@pytest.mark.parametrize("name", ["iceberg_2_positions", "iceberg_3_vectors"])
def test_every_statement_works_with_them(name, borrower):
    kept = KeptHistory(History("t", MODES[name], seed=len(name)), borrower)
    for _ in range(35):
        kept.step()
    kept.check_kept_versions()


def test_each_table_has_its_own(borrower, rest):
    rows = borrower.query(
        "CREATE TABLE a AS SELECT 1 AS id",
        "CREATE TABLE b AS SELECT id + 1 AS id FROM a",
        "INSERT INTO a SELECT a.id + b.id FROM a, b",
        "SELECT sum(id) FROM a",
    )
    assert rows == [(4,)]
    ((file,), _) = borrower.query("SELECT file_path FROM `a$data_files`")
    beside = (
        f"CREATE EXTERNAL TABLE local.default.x (id BIGINT) STORED AS PARQUET LOCATION '{file}'"
    )
    assert "standard credentials" in borrower.error(beside, "FROM a", "FROM a, local.default.x")
    own_keys = borrower.with_catalog("lake", vended_credentials="false")
    assert "standard credentials" in own_keys.error("FROM a")


def slow_down(store):
    """Several sets of keys then expire while the files are read."""
    store.key_seconds, store.delay_seconds = 4, 1
    store.take_requests()


def keys_that_read(store):
    return {it.session_token for it in store.take_requests() if it.target.endswith(".parquet")}


@pytest.mark.parametrize("has_call_for_keys", [True, False])
def test_they_are_renewed_in_a_long_statement(has_call_for_keys, borrower, rest, store):
    rest.lists_endpoints = has_call_for_keys
    borrower.query(SLOW_FILES)
    slow_down(store)
    assert borrower.query(
        "SET datafusion.execution.target_partitions = 1",
        "CREATE TABLE u AS SELECT sum(id) FROM t",
        "FROM u",
    ) == [(sum(range(FILES)),)]
    assert len(keys_that_read(store)) > 3


def test_workers_are_sent_them_as_they_are_renewed(borrower, lakelet, store, tmp_path):
    borrower.query(SLOW_FILES.replace(str(FILES), str(4 * FILES)))
    bare = lakelet.with_variables(AWS_ENDPOINT_URL=store.endpoint)
    with (
        start_server(bare, tmp_path / "one", command="worker") as one,
        start_server(bare, tmp_path / "two", command="worker") as two,
        start_server(
            borrower, tmp_path / "server", "spread_above = '1B'", workers=[one, two]
        ) as server,
        server.connect() as connection,
    ):
        slow_down(store)
        assert query(connection, "SELECT count(DISTINCT id) FROM t") == [(4 * FILES,)]
        assert len(keys_that_read(store)) > 1
        assert one.metric("read_bytes_total") > 0 and two.metric("read_bytes_total") > 0


def test_azures_signatures(lakelet, rest, azurite, tmp_path):
    fields = {"sp": "racwdl", "se": "2099-01-01T00:00:00Z", "sv": "2020-12-06", "sr": "c"}
    signed = [
        fields["sp"],
        "",
        fields["se"],
        f"/blob/{azure.ACCOUNT}/lake",
        "",
        "",
        "",
        fields["sv"],
        "c",
    ]
    digest = hmac.digest(
        base64.b64decode(azure.KEY), "\n".join(signed + [""] * 7).encode(), "sha256"
    )
    host = f"{azure.ACCOUNT}.dfs.core.windows.net"
    rest.vends = lambda _: {
        "adls.sas-token.another.dfs.core.windows.net": "sig=wrong",
        f"adls.sas-token.{host}": urlencode(fields | {"sig": base64.b64encode(digest)}),
        f"adls.connection-string.{host}": f"http://127.0.0.1:{azurite.port}/{azure.ACCOUNT}",
    }
    # Should the catalog's endpoint be passed over, no request leaves this machine.
    secret = f"CREATE SECRET here (TYPE azure, ENDPOINT 'http://127.0.0.1:{azurite.port}/wrong')"
    attached = rest.attached(lakelet, f"abfss://lake@{host}/{tmp_path.name}")
    attached.query(secret, "CREATE SCHEMA default", "CREATE TABLE t AS SELECT 1 AS id")
    assert attached.query(secret, "FROM t") == [(1,)]


def test_googles_tokens_on_a_double(lakelet, rest, tmp_path):
    files, used = {}, set()

    def answer(call):
        used.add(call.headers["authorization"])
        if call.method == "PUT":
            files[unquote(call.path)] = call.body
        stamps = {"ETag": '"1"', "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}
        return Reply(200, b"" if call.method == "PUT" else files[unquote(call.path)], stamps)

    with serve_web(answer) as endpoint:
        rest.vends = lambda _: {"gcs.oauth2.token": "lent", "gcs.service.host": endpoint}
        secret = f"CREATE SECRET here (TYPE gcs, SESSION_TOKEN 'own', ENDPOINT '{endpoint}')"
        attached = rest.attached(lakelet, f"gs://lake/{tmp_path.name}")
        attached.query(secret, "CREATE SCHEMA default", "CREATE TABLE t AS SELECT 1 AS id")
        assert attached.query(secret, "FROM t") == [(1,)]
    assert used == {"Bearer lent"}
