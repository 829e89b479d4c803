"""Sail, which writes Delta deletion vectors, and Iceberg equality deletes and deletion vectors.

It has an environment of its own, because its client and Spark are both the module `pyspark`.
"""

import pickle
import tempfile
import textwrap
from pathlib import Path
from typing import Any

from peers import installed, process
from peers.rows import Row

_HOST = """
import pickle, sys
from pysail.spark import SparkConnectServer
from pyspark.sql import SparkSession

server = SparkConnectServer("127.0.0.1", 0)
server.start()
spark = SparkSession.builder.remote(f"sc://127.0.0.1:{server.listening_address[1]}").getOrCreate()
try:
    names = {"spark": spark}
    exec(sys.stdin.read(), names)
    with open("result", "wb") as file:
        pickle.dump(names.get("result"), file)
finally:
    spark.stop()
    server.stop()
"""


class Sail:
    """Each call starts a new server with an empty catalog: only files outlast it."""

    def query(self, *statements: str) -> list[Row]:
        """Runs the statements in turn, and returns the rows of the last."""
        rows = self.run(f"for sql in {statements!r}: result = spark.sql(sql).collect()")
        return [tuple(row) for row in rows]

    def run(self, script: str) -> Any:
        """Runs Python source in which `spark` is a session, and returns its variable `result`."""
        python = installed.peer("sail/bin/python")
        with tempfile.TemporaryDirectory() as folder:
            process.run([python, "-c", _HOST], Path(folder), stdin=textwrap.dedent(script))
            return pickle.loads((Path(folder) / "result").read_bytes())
