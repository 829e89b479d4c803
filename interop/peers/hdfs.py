"""HDFS 3.3, from the Hadoop jar that ships in Trino: one NameNode, one DataNode and no WebHDFS."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from peers import installed, process
from peers.kdc import REALM, Kdc


@dataclass(frozen=True)
class Hdfs:
    port: int

    @property
    def uri(self) -> str:
        return f"hdfs://127.0.0.1:{self.port}"


@contextmanager
def start_hdfs(folder: Path, kdc: Kdc | None = None) -> Iterator[Hdfs]:
    """Its settings are in `folder / "classes"`, for clients too."""
    hdfs = Hdfs(process.free_port())

    # Hadoop finds its settings on the class path, so they share a folder with our classes.
    classes = folder / "classes"
    security = _security(kdc) if kdc else {}
    process.write_hadoop_settings(classes / "hdfs-site.xml", _settings(folder, hdfs) | security)
    process.write_hadoop_settings(classes / "core-site.xml", security)
    hadoop = installed.peer("trino/opt/trino-server/plugin/hive/hdfs")
    jars = [*hadoop.glob("hadoop-apache-*.jar"), *hadoop.glob("slf4j-*.jar")]
    jars += (installed.SITE_PACKAGES / "pyspark" / "jars").glob("javax.servlet-api-*.jar")
    class_path = ":".join(map(str, [classes, *jars]))
    sources = sorted((Path(__file__).parent / "java" / "hdfs").glob("*.java"))
    process.run(["javac", "-proc:none", "-cp", class_path, "-d", classes, *sources], folder)

    java = ["java", *process.JVM_OPTIONS, "-Xmx512m", "-XX:+UseSerialGC", "-cp", class_path]
    java += [kdc.java_option] if kdc else []
    with process.serve("HDFS", [*java, "Hdfs"], folder, (folder / "ready").exists):
        yield hdfs


def _security(kdc: Kdc) -> dict[str, str]:
    settings = {
        "hadoop.security.authentication": "kerberos",
        "hadoop.rpc.protection": "privacy",
        "dfs.data.transfer.protection": "privacy",
        "dfs.block.access.token.enable": "true",
        "ignore.secure.ports.for.testing": "true",
    }
    for node in ["namenode", "datanode"]:
        settings[f"dfs.{node}.keytab.file"] = kdc.keytab("hdfs")
        settings[f"dfs.{node}.kerberos.principal"] = f"hdfs/localhost@{REALM}"
    return settings


def _settings(folder: Path, hdfs: Hdfs) -> dict[str, str]:
    return {
        "fs.defaultFS": hdfs.uri,
        "dfs.namenode.name.dir": (folder / "name").as_uri(),
        "dfs.namenode.http-address": "127.0.0.1:0",
        "dfs.namenode.safemode.extension": "0",
        "dfs.datanode.data.dir": (folder / "data").as_uri(),
        "dfs.datanode.hostname": "127.0.0.1",
        "dfs.datanode.address": "127.0.0.1:0",
        "dfs.datanode.ipc.address": "127.0.0.1:0",
        "dfs.datanode.http.address": "127.0.0.1:0",
        "dfs.replication": "1",
        "dfs.permissions.enabled": "false",
        # These loggers need log4j 1, which the jar leaves out.
        "dfs.namenode.metrics.logger.period.seconds": "0",
        "dfs.datanode.metrics.logger.period.seconds": "0",
    }
