"""A one-node Trino, with the catalogs `hive`, `iceberg` and `delta` on one metastore.

Given MinIO and moto, it also reaches `s3://`, and has `glue_iceberg` and `glue_delta`.
"""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from trino.dbapi import connect

from peers import installed, process
from peers.metastore import Metastore
from peers.minio import KEY_ID, SECRET, Minio
from peers.moto import Moto
from peers.rows import Row

PLUGINS = ["hive", "iceberg", "delta-lake"]

CATALOGS = {
    "hive": {
        "connector.name": "hive",
        "hive.security": "allow-all",
        "hive.non-managed-table-writes-enabled": "true",
        "hive.collect-column-statistics-on-write": "false",
        "hive.timestamp-precision": "MICROSECONDS",
        "hive.parquet.time-zone": "UTC",
    },
    "iceberg": {
        "connector.name": "iceberg",
        "iceberg.register-table-procedure.enabled": "true",
    },
    "delta": {
        "connector.name": "delta_lake",
        "delta.enable-non-concurrent-writes": "true",
        "delta.register-table-procedure.enabled": "true",
    },
}


@dataclass(frozen=True)
class Trino:
    port: int

    def query(self, *statements: str) -> list[Row]:
        """Runs the statements in turn, and returns the rows of the last."""
        with connect(host="127.0.0.1", port=self.port, user="test", timezone="UTC") as connection:
            results = [connection.cursor().execute(sql).fetchall() for sql in statements]
        return [tuple(row) for row in results[-1]]


@contextmanager
def start_trino(
    folder: Path, metastore: Metastore, aws: tuple[Minio, Moto] | None = None
) -> Iterator[Trino]:
    trino = Trino(process.free_port())
    home = installed.peer("trino/opt/trino-server")

    # Loading only the plugins in use saves most of the start-up time.
    (folder / "plugin").mkdir(parents=True)
    for plugin in PLUGINS:
        (folder / "plugin" / plugin).symlink_to(home / "plugin" / plugin)
    _write_settings(folder / "etc", trino)
    for name, catalog in _catalogs(metastore, aws).items():
        process.write_properties(folder / "etc" / "catalog" / f"{name}.properties", catalog)

    def is_ready() -> bool:
        with closing(HTTPConnection("127.0.0.1", trino.port, timeout=10)) as connection:
            connection.request("GET", "/v1/info")
            response = connection.getresponse()
            return response.status == 200 and not json.load(response)["starting"]

    java = ["java", *process.JVM_OPTIONS, "-Xmx3g", "-XX:+UseG1GC"]
    java += ["-XX:ReservedCodeCacheSize=256m", "-Djdk.attach.allowAttachSelf=true"]
    java += ["-Dconfig=etc/config.properties", "-cp", f"{home}/lib/*"]
    with process.serve("Trino", [*java, "io.trino.server.TrinoServer"], folder, is_ready):
        yield trino


def _write_settings(folder: Path, trino: Trino) -> None:
    server = {
        "coordinator": "true",
        "node-scheduler.include-coordinator": "true",
        "node.environment": "test",
        "node.id": "test",
        "node.bind-ip": "127.0.0.1",
        "node.internal-address": "127.0.0.1",
        "http-server.http.port": trino.port,
        "http-server.log.enabled": "false",
        "discovery.uri": f"http://127.0.0.1:{trino.port}",
        "web-ui.enabled": "false",
    }
    process.write_properties(folder / "config.properties", server)


def _catalogs(metastore: Metastore, aws: tuple[Minio, Moto] | None) -> dict[str, dict[str, str]]:
    hms = {"hive.metastore.uri": metastore.uri, "hive.metastore-timeout": "120s"}
    if aws is None:
        return {name: catalog | hms for name, catalog in CATALOGS.items()}

    minio, moto = aws
    s3 = {
        "hive.s3.endpoint": minio.endpoint,
        "hive.s3.region": "us-east-1",
        "hive.s3.path-style-access": "true",
        "hive.s3.aws-access-key": KEY_ID,
        "hive.s3.aws-secret-key": SECRET,
    }
    glue = {
        "hive.metastore.glue.endpoint-url": moto.endpoint,
        "hive.metastore.glue.region": "us-east-1",
    }
    return {name: catalog | s3 | hms for name, catalog in CATALOGS.items()} | {
        "glue_iceberg": CATALOGS["iceberg"] | s3 | glue | {"iceberg.catalog.type": "glue"},
        "glue_delta": CATALOGS["delta"] | s3 | glue | {"hive.metastore": "glue"},
    }
