"""The Hive Metastore 2.3 that ships among Spark's jars, on an embedded Derby database."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from hive_metastore import ThriftHiveMetastore
from thrift.protocol.TBinaryProtocol import TBinaryProtocolAccelerated
from thrift.transport.TSocket import TSocket
from thrift.transport.TTransport import TBufferedTransport

from peers import installed, process
from peers.kdc import REALM, Kdc


@dataclass(frozen=True)
class Metastore:
    port: int
    warehouse: Path

    @property
    def uri(self) -> str:
        return f"thrift://127.0.0.1:{self.port}"

    @contextmanager
    def client(self) -> Iterator[Any]:
        """A Thrift client. The records that it takes are in `hive_metastore.ttypes`."""
        connection = TSocket("127.0.0.1", self.port)
        connection.setTimeout(process.TIMEOUT_SECONDS * 1000)
        with closing(TBufferedTransport(connection)) as transport:
            transport.open()
            yield ThriftHiveMetastore.Client(TBinaryProtocolAccelerated(transport))


@contextmanager
def start_metastore(
    folder: Path,
    *,
    framed: bool = False,
    kdc: Kdc | None = None,
    protection: str = "authentication",
    port: int | None = None,
) -> Iterator[Metastore]:
    """Runs a metastore, with its database and its warehouse in `folder`. They outlive it.

    The other peers, and `Metastore.client`, cannot talk to a framed one, or to one with a `kdc`.
    """
    metastore = Metastore(port or process.free_port(), folder / "warehouse")
    metastore.warehouse.mkdir(parents=True, exist_ok=True)

    # Hive finds its settings on the class path, so they share a folder with our classes.
    classes, database = folder / "classes", folder / "derby"
    more = {"hive.metastore.thrift.framed.transport.enabled": str(framed).lower()}
    if kdc:
        security = {
            "hadoop.security.authentication": "kerberos",
            "hadoop.rpc.protection": protection,
        }
        process.write_hadoop_settings(classes / "core-site.xml", security)
        more["hive.metastore.sasl.enabled"] = "true"
        more["hive.metastore.kerberos.keytab.file"] = kdc.keytab("hive")
        more["hive.metastore.kerberos.principal"] = f"hive/localhost@{REALM}"
    _write_settings(classes, database, metastore.warehouse, more)
    jars = installed.spark_jars()
    sources = sorted((Path(__file__).parent / "java").glob("*.java"))
    process.run(["javac", "-proc:none", "-cp", jars, "-d", classes, *sources], folder)

    java = ["java", *process.JVM_OPTIONS, "-Xmx1g", "-XX:+UseSerialGC"]
    # Unless it is given this, Hive sets up a logger whose jar Spark leaves out.
    java += [f"-Dlog4j.configurationFile={classes}/log4j2.properties"]
    java += ["-Dderby.system.durability=test", "-cp", f"{classes}:{jars}"]
    java += [f"-Ddatabase.exists={database.exists()}"]
    java += [kdc.java_option] if kdc else []
    command = [*java, "Metastore", "-p", str(metastore.port)]
    is_ready = partial(process.is_listening, metastore.port)
    with process.serve("the Hive Metastore", command, folder, is_ready):
        yield metastore


def _write_settings(folder: Path, database: Path, warehouse: Path, more: dict[str, str]) -> None:
    logging = {
        "rootLogger.level": "warn",
        "rootLogger.appenderRef.console.ref": "console",
        "appender.console.type": "Console",
        "appender.console.name": "console",
    }
    process.write_properties(folder / "log4j2.properties", logging)

    settings = {
        "javax.jdo.option.ConnectionURL": f"jdbc:derby:;databaseName={database};create=true",
        "datanucleus.schema.autoCreateAll": "true",
        "datanucleus.autoStartMechanismMode": "ignored",
        "datanucleus.connectionPoolingType": "HikariCP",
        "hive.metastore.schema.verification": "false",
        "hive.metastore.server.min.threads": "4",
        "hive.metastore.warehouse.dir": f"file://{warehouse}",
        # Iceberg and Paimon drop and reorder columns, which Hive takes for a change of type.
        "hive.metastore.disallow.incompatible.col.type.changes": "false",
    }
    # It has no client for these, and needs none to keep their records.
    settings |= {f"fs.{scheme}.impl": "EmptyFileSystem" for scheme in ["s3", "s3a"]}
    process.write_hadoop_settings(folder / "hive-site.xml", settings | more)
