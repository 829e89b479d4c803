"""The other engines that share a table with Lakelet, found through the real metastore."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, write_deltalake
from deltalake.exceptions import CommitFailedError as DeltaCommitFailed
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.table import Table
from trino.exceptions import TrinoExternalError

from fixtures import paimon_steps
from fixtures.iceberg import hive_catalog
from fixtures.paimon_steps import Rows, Steps
from peers.metastore import Metastore
from peers.minio import Minio
from peers.trino import Trino


@dataclass(frozen=True)
class Peers:
    metastore: Metastore
    minio: Minio
    trino: Trino
    schema: str

    def location(self, table: str) -> str:
        with self.metastore.client() as client:
            storage = client.get_table(self.schema, table).sd
        return str((storage.serdeInfo.parameters or {}).get("path", storage.location))

    def pyiceberg(self, table: str) -> Table:
        catalog = hive_catalog(self.metastore, **self.minio.options("pyiceberg"))
        return catalog.load_table(f"{self.schema}.{table}")

    def delta_rs(self, table: str) -> DeltaTable:
        location = self.location(table)
        options = self.minio.options("delta-rs") if location.startswith("s3") else None
        return DeltaTable(location, storage_options=options)

    def java_paimon(self, tables: Sequence[Steps]) -> list[Rows]:
        warehouse = self.location(tables[0].table).rsplit("/", 1)[0]
        catalog = {"metastore": "hive", "uri": self.metastore.uri, "warehouse": warehouse}
        if warehouse.startswith("s3"):
            catalog |= self.minio.options("paimon")
        else:
            catalog["lock.enabled"] = "true"
        return paimon_steps.run(catalog, self.schema, tables)

    def insert_one_by_one(
        self, table_format: str, table: str, rows: Iterable[tuple[int, int]]
    ) -> None:
        """Has the format's peer commit each of these rows of `(id, p)` by itself."""
        if table_format == "paimon":
            steps = Steps(table)
            for row in rows:
                steps.write(row)
            self.java_paimon([steps])
            return
        for row in rows:
            columns = [pa.array([value], pa.int32()) for value in row]
            arrow = pa.table(columns, names=["id", "p"])
            if table_format in ("iceberg", "delta"):
                self._append_until_committed(table_format, table, arrow)
            else:
                self.trino.query(f"INSERT INTO hive.{self.schema}.{table} VALUES {row}")

    def add_one_by_one(self, table_format: str, table: str, times: int) -> None:
        """Has the format's peer add 1 to `n` where `id` is 0, so many times.

        Java Paimon has no commit that depends on what it read, so it adds rows of 1.
        """
        if table_format == "paimon":
            self.insert_one_by_one(table_format, table, [(id + 1, 1) for id in range(times)])
            return
        for _ in range(1000):
            with suppress(DeltaCommitFailed, TrinoExternalError):
                if table_format == "delta":
                    self.delta_rs(table).update({"n": "n + 1"}, predicate="id = 0")
                else:
                    in_trino = f"iceberg.{self.schema}.{table}"
                    self.trino.query(f"UPDATE {in_trino} SET n = n + 1 WHERE id = 0")
                times -= 1
            if times == 0:
                return
        raise AssertionError("the peer never won a commit")

    def _append_until_committed(self, table_format: str, table: str, rows: pa.Table) -> None:
        """Even delta-rs, which retries by itself, gives up an append that meets a DELETE."""
        patient = CommitProperties(max_commit_retries=1000)
        for _ in range(1000):
            with suppress(CommitFailedException, DeltaCommitFailed):
                if table_format == "iceberg":
                    self.pyiceberg(table).append(rows)
                else:
                    target = self.delta_rs(table)
                    write_deltalake(target, rows, mode="append", commit_properties=patient)
                return
        raise AssertionError("the peer never won a commit")
