"""Spark in local mode, with Hive support. It has no Iceberg, Delta or Paimon jars."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pyspark.sql import SparkSession

from peers import process
from peers.metastore import Metastore
from peers.rows import Row


@dataclass(frozen=True)
class Spark:
    session: SparkSession

    def query(self, *statements: str) -> list[Row]:
        """Runs the statements in turn, and returns the rows of the last."""
        results = [self.session.sql(statement).collect() for statement in statements]
        return [tuple(row) for row in results[-1]]


@contextmanager
def start_spark(folder: Path, metastore: Metastore) -> Iterator[Spark]:
    """Runs Spark on the metastore. Its JVM ends with this process, which can have only one."""
    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost", PYSPARK_PYTHON=sys.executable
    )
    settings: dict[str, bool | float | int | str | None] = {
        "spark.master": "local[1]",
        "spark.driver.extraJavaOptions": " ".join([*process.JVM_OPTIONS, "-XX:+UseSerialGC"]),
        "spark.local.dir": str(folder),
        "spark.log.level": "ERROR",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": 1,
        "spark.sql.warehouse.dir": f"file://{metastore.warehouse}",
        "spark.hadoop.hive.metastore.uris": metastore.uri,
        "spark.hadoop.hive.exec.dynamic.partition.mode": "nonstrict",
    }
    session = SparkSession.builder.config(map=settings).enableHiveSupport().getOrCreate()
    try:
        yield Spark(session)
    finally:
        session.stop()
