"""The real metastore and HDFS behind a real KDC, and the metastore behind stunnel or HTTP."""

import socket
import time
from contextlib import contextmanager
from functools import partial

import pytest
from adbc_driver_manager import Error as ServerError
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.Thrift import TType
from thrift.transport.TTransport import TTransportBase

from peers import process
from peers.certificates import make_certificates
from peers.hdfs import start_hdfs
from peers.kdc import BRIEF_SECONDS, REALM, start_kdc, wrong_clock
from peers.lakelet_server import query, start_server
from peers.metastore import start_metastore
from peers.web import Reply, serve_web

PRINCIPAL = f"hive/_HOST@{REALM}"


@pytest.fixture(scope="module")
def kdc(tmp_path_factory):
    with start_kdc(tmp_path_factory.mktemp("kdc")) as kdc:
        yield kdc


@pytest.fixture(scope="module")
def guarded(tmp_path_factory, kdc):
    with start_metastore(tmp_path_factory.mktemp("guarded"), kdc=kdc, protection="privacy") as it:
        yield it


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "tickets"


@pytest.fixture
def client(lakelet, kdc, cache):
    """Makes the binary for a port and options."""

    def attach(port, **options):
        usual = {
            "type": "hms",
            "uri": f"thrift://localhost:{port}",
            "kerberos_principal": PRINCIPAL,
        }
        in_realm = lakelet.with_variables(KRB5CCNAME=f"FILE:{cache}", **kdc.variables)
        return in_realm.with_catalog("hms", **usual | options)

    return attach


def work(name, warehouse):
    """It takes a lock, and its messages are longer than a frame of SASL is said to be."""
    columns = ", ".join(f"c{number} INT COMMENT '{'x' * 250}'" for number in range(300))
    return [
        f"CREATE TABLE {name} WITH (format = 'iceberg', location = '{warehouse}/{name}') "
        "AS SELECT 1 AS id",
        f"INSERT INTO {name} VALUES (2)",
        f"CREATE TABLE wide_{name} ({columns}) WITH (location = '{warehouse}/wide_{name}')",
        f"SELECT count(*) FROM {name} WHERE id NOT IN (SELECT c299 FROM wide_{name})",
    ]


def test_one_process_outlives_its_tickets_and_the_metastore(client, kdc, tmp_path):
    """The metastore comes back with another level of protection each time."""
    port, home = process.free_port(), tmp_path / "metastore"
    lakelet = client(port, keytab=kdc.keytab("brief"), user="brief")
    with (
        start_server(lakelet, tmp_path / "server", "trust_clients = true") as server,
        server.connect() as connection,
    ):
        for protection in ["authentication", "integrity", "privacy"]:
            with start_metastore(home, kdc=kdc, protection=protection, port=port) as metastore:
                *_, rows = (query(connection, it) for it in work(protection, metastore.warehouse))
                assert rows == [(2,)]
                expiry = time.time() + BRIEF_SECONDS + 1
            time.sleep(max(0, expiry - time.time()) * (protection == "authentication"))


def test_a_ticket_cache_is_read_again(client, guarded, kdc, cache, tmp_path):
    lakelet = client(guarded.port)
    assert "run kinit" in lakelet.doctor()
    kdc.kinit("analyst", cache, life="1s")
    time.sleep(2)
    with (
        start_server(lakelet, tmp_path / "server", "trust_clients = true") as server,
        server.connect() as connection,
    ):
        with pytest.raises(ServerError, match="no valid Kerberos ticket"):
            query(connection, "SHOW TABLES")
        kdc.kinit("analyst", cache)
        *_, rows = (query(connection, it) for it in work("cached", guarded.warehouse))
        assert rows == [(2,)]


def test_hive_site_has_it_all(client, guarded, kdc, cache, lakelet, tmp_path):
    settings = {
        "hive.metastore.uris": f"thrift://localhost:{guarded.port}",
        "hive.metastore.sasl.enabled": "true",
        "hive.metastore.kerberos.principal": PRINCIPAL,
    }
    variables = {"HIVE_CONF_DIR": str(tmp_path), "KRB5CCNAME": f"FILE:{cache}", **kdc.variables}
    by_site = lakelet.on("hive://").with_variables(**variables)
    assert "set HIVE_CONF_DIR" in by_site.run("SHOW SCHEMAS").stderr
    process.write_hadoop_settings(tmp_path / "hive-site.xml", settings)
    kdc.kinit("analyst", cache)
    assert by_site.query("SHOW SCHEMAS") == [("default",)]


def test_the_doctor_names_what_kerberos_lacks(client, guarded, metastore, kdc, cache, tmp_path):
    def report(port=guarded.port, **options):
        return client(port, connect_timeout="2s", **options).doctor()

    kdc.kinit("analyst", cache)
    assert "clock is too far" in client(guarded.port).with_variables(**wrong_clock("+1h")).doctor()
    assert "the KDC knows no principal hvie/localhost" in report(kerberos_principal="hvie/_HOST")
    assert "refuses the ticket for hdfs/localhost" in report(kerberos_principal="hdfs/_HOST")
    assert "it wants SASL" in report(kerberos_principal="")
    assert "leave `kerberos_principal` out" in report(metastore.port)
    assert "no valid key for the user" in report(keytab=kdc.keytab("brief"), user="analyst")
    assert "cannot read the keytab" in report(keytab=kdc.keytab("missing"))
    with process.closed_port() as port:
        settings = (kdc.folder / "krb5.conf").read_text().replace(f":{kdc.port}", f":{port}")
        (tmp_path / "krb5.conf").write_text(settings)
        cut_off = client(guarded.port, keytab=kdc.keytab("analyst"))
        assert "no KDC" in cut_off.with_variables(KRB5_CONFIG=str(tmp_path / "krb5.conf")).doctor()


def test_hdfs_takes_the_same_ticket(client, guarded, kdc, cache, tmp_path):
    with start_hdfs(tmp_path / "hdfs", kdc) as hdfs:
        lakelet = client(guarded.port).with_variables(
            HADOOP_CONF_DIR=str(tmp_path / "hdfs/classes")
        )
        options = f"format = 'iceberg', location = '{hdfs.uri}/t'"
        create = f"CREATE TABLE local.default.t WITH ({options}) AS SELECT 1 AS id"
        assert "kinit" in lakelet.error(create)
        kdc.kinit("analyst", cache)
        assert lakelet.query(create, "FROM local.default.t", "SHOW SCHEMAS") == [(1,), ("default",)]


@contextmanager
def stunnel(folder, server_port, certificates, more=""):
    port = process.free_port()
    (folder / "stunnel.conf").write_text(
        f"foreground = yes\npid =\n[hms]\n"
        f"accept = 127.0.0.1:{port}\nconnect = 127.0.0.1:{server_port}\n"
        f"cert = {certificates.certificate}\nkey = {certificates.key}\n{more}"
    )
    with process.serve(
        "stunnel", ["stunnel4", "stunnel.conf"], folder, partial(process.is_listening, port)
    ):
        yield port


def test_tls(lakelet, metastore, schema, tmp_path):
    files = make_certificates(tmp_path)

    def attach(port, host="127.0.0.1", **options):
        return lakelet.with_catalog(
            "hms", type="hms", uri=f"{host}:{port}", default_schema=schema, **options
        )

    trust = {"tls_ca": str(files.authority)}
    with stunnel(tmp_path, metastore.port, files) as port:
        assert attach(port, **trust).query(*work("over_tls", metastore.warehouse)) == [(2,)]
        assert attach(port, "localhost", tls_ca=str(files.certificate)).query("FROM over_tls")
        assert "`tls = true`" in attach(port).doctor()
        assert "is not trusted" in attach(port, tls="true").doctor()
        assert "for another host" in attach(port, "localhost", **trust).doctor()
        assert "no certificate in PEM" in attach(port, tls_ca=str(files.key)).doctor()
    with stunnel(
        tmp_path, metastore.port, files, f"verifyChain = yes\nCAfile = {files.authority}"
    ) as port:
        assert "set `tls_cert` and `tls_key`" in attach(port, **trust).doctor()
        own = {"tls_cert": str(files.certificate), "tls_key": str(files.key)}
        assert attach(port, **trust, **own).query("FROM over_tls")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert (
            "leave `tls` out"
            in attach(silent.getsockname()[1], connect_timeout="1s", **trust).doctor()
        )


def test_kerberos_inside_tls(client, guarded, kdc, tmp_path):
    files = make_certificates(tmp_path)
    with stunnel(tmp_path, guarded.port, files) as port:
        both = client(port, keytab=kdc.keytab("analyst"), tls_ca=str(files.certificate))
        assert both.query("SHOW SCHEMAS") == [("default",)]


class Recording(TTransportBase):
    def __init__(self, source):
        self.source, self.recorded = source, bytearray()

    def read(self, size):
        self.recorded += (data := self.source.read(size))
        return data


def test_thrift_over_http_through_a_bridge(lakelet, metastore, schema, tmp_path):
    def bridge(call):
        if call.path != "/metastore":
            return Reply(404)
        if (
            call.headers.get("authorization") != "Bearer right"
            or call.headers["x-actor-username"] != "ana"
        ):
            return Reply(401)
        with socket.create_connection(("127.0.0.1", metastore.port)) as connection:
            connection.sendall(call.body)
            protocol = TBinaryProtocol(answer := Recording(connection.makefile("rb")))
            protocol.readMessageBegin()
            protocol.skip(TType.STRUCT)
        return Reply(200, bytes(answer.recorded))

    files = make_certificates(tmp_path)
    with serve_web(bridge, files) as uri:
        options = {
            "type": "hms",
            "uri": uri,
            "user": "ana",
            "tls_ca": str(files.authority),
            "default_schema": schema,
        }
        attach = partial(lakelet.with_catalog("hms", **options).with_catalog, "hms")
        assert attach(token="right").query(*work("over_http", metastore.warehouse)) == [(2,)]
        assert "`token` is right" in attach(token="stale").doctor()
        assert "check the path" in attach(token="right", uri=f"{uri}/other").doctor()


def test_hive_2_gives_no_table_for_another_catalog(lakelet_hms):
    lakelet_hms.query("CREATE TABLE of_default_catalog (id INT)")
    elsewhere = lakelet_hms.with_catalog("hms", hive_catalog="spark")
    assert "came with Hive 3" in elsewhere.error("FROM of_default_catalog")
