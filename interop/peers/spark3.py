"""Spark 3.5 with Java Iceberg, whose catalog `iceberg` is the metastore. It reaches only the disk.

It has an environment of its own, because the other Spark is the module `pyspark` too.
"""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from peers import installed, process
from peers.metastore import Metastore
from peers.rows import Row

_HOST = """
import json, sys
from pyspark.sql import SparkSession

spark = SparkSession.builder.config(map=json.loads(sys.argv[1])).getOrCreate()
for line in sys.stdin:
    try:
        reply = {"rows": [row.asDict(True) for row in spark.sql(json.loads(line)).collect()]}
    except Exception as error:
        reply = {"error": str(error)}
    print("reply", json.dumps(reply, default=str), flush=True)
"""


@dataclass(frozen=True)
class Spark3:
    host: subprocess.Popen[str]

    def query(self, *statements: str) -> list[Row]:
        """Runs the statements in turn, and returns the rows of the last, as JSON has them."""
        return [self._run(statement) for statement in statements][-1]

    def _run(self, statement: str) -> list[Row]:
        assert self.host.stdin and self.host.stdout
        print(json.dumps(statement), file=self.host.stdin, flush=True)
        line = next(line for line in self.host.stdout if line.startswith("reply "))
        reply = json.loads(line.removeprefix("reply "))
        if "error" in reply:
            raise RuntimeError(f"{statement}\n{reply['error']}")
        return [tuple(row.values()) for row in reply["rows"]]


@contextmanager
def start_spark3(folder: Path, metastore: Metastore) -> Iterator[Spark3]:
    home = installed.peer("spark3")
    extensions = "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions"
    settings = {
        "spark.master": "local[1]",
        "spark.driver.extraClassPath": str(installed.iceberg_jar()),
        "spark.driver.extraJavaOptions": " ".join([*process.JVM_OPTIONS, "-XX:+UseSerialGC"]),
        "spark.local.dir": str(folder),
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": 1,
        "spark.sql.extensions": extensions,
        "spark.sql.catalog.iceberg": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.iceberg.type": "hive",
        "spark.sql.catalog.iceberg.uri": metastore.uri,
        "spark.sql.catalog.iceberg.warehouse": f"file://{metastore.warehouse}",
        "spark.sql.catalog.iceberg.cache-enabled": False,
    }
    variables = {k: v for k, v in os.environ.items() if "SPARK" not in k}
    variables |= {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost"}
    variables["PYSPARK_PYTHON"] = python = str(home / "bin/python")
    # Its JVM ends when its input does.
    with subprocess.Popen(
        [python, "-c", _HOST, json.dumps(settings)],
        cwd=folder,
        env=variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as host:
        yield Spark3(host)
