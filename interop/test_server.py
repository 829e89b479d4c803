"""The ADBC Flight SQL driver, with a password over TLS, on a server in front of the metastore."""

import os
import pty
import re
import subprocess
import termios
import time
from datetime import date
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from adbc_driver_manager import AdbcStatusCode, Error

from peers.certificates import make_certificates
from peers.lakelet_server import hash_password, query, start_server
from peers.process import TIMEOUT_SECONDS
from writes.samples import FORMATS

PASSWORD = "pass wörd:1"


@pytest.fixture
def server(lakelet_hms, tmp_path):
    users = f"users = {{ ana = '{hash_password(lakelet_hms, PASSWORD)}' }}"
    tls = make_certificates(tmp_path)
    with start_server(lakelet_hms, tmp_path / "server", users, tls=tls) as server:
        yield server


@pytest.fixture
def client(server):
    with server.connect(username="ana", password=PASSWORD) as client:
        yield client


def test_a_wrong_password_is_refused(server):
    with pytest.raises(Error) as refusal:
        server.connect(username="ana", password="hush")
    assert refusal.value.status_code == AdbcStatusCode.UNAUTHENTICATED
    assert server.metric("refused_logins_total") == 1
    assert "hush" not in server.log_file.read_text()


def test_browsing(client, schema):
    query(client, "CREATE TABLE browsed (id BIGINT, tags ARRAY<STRING>) WITH (format = 'iceberg')")
    query(client, "CREATE TABLE passed_over (id INT)")
    assert client.adbc_get_info()["vendor_name"] == "Lakelet"
    assert "TABLE" in client.adbc_get_table_types()

    catalogs = client.adbc_get_objects(depth="catalogs").read_all()
    assert catalogs["catalog_name"].to_pylist() == ["hms", "local"]
    filters = {"catalog_filter": "hms", "db_schema_filter": schema}
    (catalog,) = (
        client.adbc_get_objects(table_name_filter="brow%", **filters).read_all().to_pylist()
    )
    (found,) = catalog["catalog_db_schemas"]
    (table,) = found["db_schema_tables"]
    assert [column["column_name"] for column in table["table_columns"]] == ["id", "tags"]
    assert client.adbc_get_table_schema("browsed", **filters).names == ["id", "tags"]


@pytest.mark.parametrize("table_format", FORMATS)
def test_parameters_and_inserts(table_format, client, lakelet_hms):
    table = f"bound_{table_format}"
    columns = "id INT, name STRING, day DATE, price DECIMAL(6, 2)"
    rows = [(1, "it's; -- ?", date(2026, 1, 2), Decimal("1.50")), (2, None, None, None)]
    with client.cursor() as cursor:
        cursor.execute(f"CREATE TABLE {table} ({columns}) WITH (format = '{table_format}')")
        cursor.executemany(f"INSERT INTO {table} VALUES (?, ?, ?, ?)", rows)
        assert cursor.rowcount == 2
        cursor.execute(f"INSERT INTO {table} (id) VALUES (3)")
    assert query(client, f"SELECT * FROM {table} WHERE name = ?", rows[0][1]) == rows[:1]
    assert query(client, f"SELECT * FROM {table} WHERE id BETWEEN $1 AND $1", 2) == rows[1:]
    assert lakelet_hms.query(f"SELECT id FROM {table} ORDER BY id") == [(1,), (2,), (3,)]


@pytest.mark.parametrize("table_format", FORMATS)
def test_bulk_ingestion(table_format, client, lakelet_hms):
    table = f"ingested_{table_format}"
    rows = pa.table({"name": ["it's", None] * 50_000, "id": range(100_000)})
    totals = f"SELECT count(*), count(name), sum(id) FROM {table}"

    def broken():
        yield from rows.to_batches(10_000)
        raise ValueError("the source broke")

    query(client, f"CREATE TABLE {table} (id BIGINT, name STRING) WITH (format = '{table_format}')")
    with client.cursor() as cursor:
        assert cursor.adbc_ingest(table, rows.to_reader(10_000), mode="append") == 100_000
        with pytest.raises(Error, match="already exists"):
            cursor.adbc_ingest(table, rows, mode="create")
        with pytest.raises((Error, ValueError)):
            source = pa.RecordBatchReader.from_batches(rows.schema, broken())
            cursor.adbc_ingest(table, source, mode="append")
    assert lakelet_hms.query(totals) == [(100_000, 50_000, 4_999_950_000)]


def test_ingestion_creates_a_table(client):
    rows = pa.table({"id": [1, 2]})
    with client.cursor() as cursor:
        with pytest.raises(Error, match="does not exist"):
            cursor.adbc_ingest("made", rows, mode="append")
        cursor.adbc_ingest("made", rows, mode="create_append")
        cursor.adbc_ingest("made", rows, mode="create_append")
        cursor.adbc_ingest(
            "empty", pa.record_batch({"id": pa.array([], pa.int64())}), mode="create"
        )
    assert query(client, "SELECT sum(id), (SELECT count(id) FROM empty) FROM made") == [(6, 0)]


def test_each_connection_has_its_own_session(server, client, schema):
    query(client, "USE local.default")
    with server.connect(username="ana", password=PASSWORD) as other:
        query(other, "CREATE TABLE mine AS SELECT 1 AS id")
    assert query(client, f"SELECT * FROM hms.{schema}.mine") == [(1,)]
    with pytest.raises(Error) as refusal:
        query(client, "SELECT * FROM mine")
    assert refusal.value.status_code == AdbcStatusCode.NOT_FOUND


def test_notices_reach_the_driver(client):
    query(client, "CREATE TABLE noticed AS SELECT 1 AS id")
    query(client, "INSERT INTO noticed VALUES (2), (3)")
    ((notice,),) = query(client, "SHOW NOTICES")
    assert notice.startswith("2 rows inserted")


def test_long_rows_side_by_side_fit_the_drivers_messages(client):
    text = "repeat('x', CASE WHEN value < 300 THEN 100000 ELSE 1 END)"
    assert len(query(client, f"SELECT {text} FROM range(8000)")) == 8000


def test_hash_password_does_not_show_what_is_typed(lakelet):
    ours, theirs = pty.openpty()
    command = [lakelet.binary, "hash-password"]
    with subprocess.Popen(command, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE) as hasher:
        try:
            wait_until(lambda: not echoes(theirs))
            os.write(ours, b"hush\n")
            assert hasher.communicate(timeout=TIMEOUT_SECONDS)[0].startswith(b"$argon2id$")
        finally:
            hasher.kill()
    assert b"hush" not in os.read(ours, 1 << 16)
    assert echoes(theirs)
    os.close(ours)
    os.close(theirs)


def echoes(terminal):
    return termios.tcgetattr(terminal)[3] & termios.ECHO


def wait_until(holds):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_ten_million_rows_are_streamed(server, client):
    def fetch(count):
        with client.cursor() as cursor:
            cursor.execute(f"SELECT value, repeat('x', 100) FROM range({count})")
            return sum(pc.sum(batch[0]).as_py() for batch in cursor.fetch_record_batch())

    assert fetch(500_000) == sum(range(500_000))
    before = server.resident_bytes(peak=True)
    assert fetch(10_000_000) == sum(range(10_000_000))
    # The result is over 1 GB.
    assert server.resident_bytes(peak=True) - before < 100 * 2**20


def test_the_example_in_the_docs(server, lakelet_hms, schema, capsys, monkeypatch):
    lakelet_hms.query("CREATE TABLE sold AS SELECT 'FR' AS country, 7 AS amount, '2026-01-01' dt")
    page = (Path(__file__).parent.parent / "docs/server.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", page, flags=re.DOTALL)
    monkeypatch.setenv("LAKELET_PASSWORD", PASSWORD)
    monkeypatch.chdir(server.tls.authority.parent)
    example = example.replace("sales.orders", f"{schema}.sold")
    exec(example.replace("lakelet.example.com:32010", server.address))
    assert capsys.readouterr().out == "[('FR', 7)]\n"
