"""A server with two workers, all over TLS, asked through the ADBC driver."""

from contextlib import ExitStack, contextmanager
from dataclasses import replace

import pytest
from adbc_driver_manager import Error

from bench import engines, lakes, suites
from peers.certificates import make_certificates
from peers.lakelet_server import query, start_server
from peers.minio import KEY_ID, SECRET


@contextmanager
def start_cluster(lakelet, folder, of_server="", of_workers=""):
    """A client, the server and its workers. Even the smallest scan is spread."""
    tls = make_certificates(folder)
    shared = f"worker_token = 'between-us'\nworker_ca = '{tls.authority}'\nspread_above = 1\n"
    stranger = replace(lakelet, home=folder / "worker-home")
    with ExitStack() as stack:
        starts = [
            start_server(stranger, folder / name, shared + of_workers, command="worker", tls=tls)
            for name in ["one", "other"]
        ]
        workers = list(map(stack.enter_context, starts))
        start = start_server(
            lakelet, folder / "server", shared + of_server, workers=workers, tls=tls
        )
        server = stack.enter_context(start)
        client = stack.enter_context(server.connect())
        query(client, "SET datafusion.optimizer.repartition_file_min_size = 1000")
        yield client, server, workers


def test_tpch_gives_the_answers_of_one_process(lakelet, tmp_path):
    engines.lakelet(lakelet, lakes.in_format(suites.tables(tmp_path, "tpch", "0.02"), "hive"))
    with (
        start_server(lakelet, tmp_path / "alone") as alone,
        alone.connect() as reference,
        start_cluster(lakelet, tmp_path) as (client, server, workers),
    ):
        for number, sql in enumerate(suites.queries("tpch"), 1):
            assert query(client, sql) == query(reference, sql), f"query {number}"
            assert server.metric("queries_spread_total") == number, server.log()[-2:]
        one, other = (worker.metric("read_bytes_total") for worker in workers)
        assert one < 2 * other and other < 2 * one


def test_a_certificate_alone_turns_on_a_workers_tls(lakelet, tmp_path):
    tls = make_certificates(tmp_path)
    with start_server(lakelet, tmp_path / "worker", command="worker", tls=tls) as worker:
        assert worker.metric("tasks_total") == 0


def test_the_notices_of_workers_reach_the_client(lakelet, tmp_path):
    (tmp_path / "t").mkdir()
    for name in "abcd":
        (tmp_path / "t" / name).write_text("1\nx\n" * 1000)
    lakelet.query(f"CREATE EXTERNAL TABLE t (n INT) STORED AS TEXTFILE LOCATION '{tmp_path}/t'")
    with start_cluster(lakelet, tmp_path) as (client, server, _):
        assert query(client, "SELECT count(n) FROM t") == [(4000,)]
        ((notice,),) = query(client, "SHOW NOTICES")
        assert "read as NULL for not being Int32: 4000," in notice
        assert server.metric("queries_spread_total") == 1


@pytest.mark.parametrize("workers_have_secret", [True, False])
def test_workers_use_their_own_secrets(workers_have_secret, lakelet, minio, tmp_path):
    lakelet.query(
        minio.create_secret(),
        f"""CREATE TABLE t PARTITIONED BY (p)
            WITH (format = 'iceberg', location = 's3://lake/spread-{workers_have_secret}')
            AS SELECT value AS id, value % 4 AS p FROM range(1000)""",
    )

    def secret(value):
        keys = f"key_id = '{KEY_ID}'\nsecret = '{value}'"
        return f"[secrets.s3]\ntype = 's3'\nendpoint = '{minio.endpoint}'\n{keys}"

    of_workers = secret(SECRET if workers_have_secret else "stale")
    with start_cluster(lakelet, tmp_path, secret(SECRET), of_workers) as (client, server, _):
        if workers_have_secret:
            assert query(client, "SELECT sum(id) FROM t") == [(499_500,)]
        else:
            with pytest.raises(Error, match="s3://lake/spread"):
                query(client, "SELECT sum(id) FROM t")
        assert server.metric("queries_spread_total") == 1
