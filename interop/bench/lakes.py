"""Copies of a suite's tables in each format, made by that format's own Python writer."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import write_deltalake
from pypaimon import CatalogFactory, Schema

from fixtures.iceberg import hive_catalog
from peers.metastore import start_metastore

FORMATS = ["hive", "iceberg", "delta", "paimon"]

# Each commit holds this many batches of a million rows in memory.
BATCHES_PER_COMMIT = 7


@dataclass(frozen=True)
class Table:
    format: str
    folder: Path
    name: str
    # Where engines read it, if that is a copy of the folder on S3.
    url: str | None = None

    @property
    def location(self) -> str:
        return self.url or str(self.folder)

    @property
    def data_folder(self) -> str:
        return {"iceberg": "data/", "paimon": "bucket-0/"}.get(self.format, "")

    @property
    def parquet_files(self) -> str:
        return f"{self.location}/{self.data_folder}*.parquet"

    def as_hive(self) -> "Table":
        """The same data files as a Hive table. Hive passes over Delta's log."""
        return Table("hive", self.folder / self.data_folder, self.name)

    @property
    def metadata_file(self) -> Path:
        """Of an Iceberg table, the newest, from the table's folder."""
        return max(self.folder.glob("metadata/*.metadata.json")).relative_to(self.folder)


def in_format(sources: Sequence[Path], table_format: str) -> list[Table]:
    """The tables, written beside their Parquet sources on first use."""
    if table_format == "hive":
        return [Table("hive", source, source.name) for source in sources]
    plain = sources[0].parent
    folder = plain.with_name(f"{plain.name}-{table_format}") / "default.db"
    # Iceberg's metadata holds whole paths, so the folder cannot be made under another name.
    done = folder.with_name("complete")
    if not done.exists():
        shutil.rmtree(folder, ignore_errors=True)
        writers = {"iceberg": _write_iceberg, "delta": _write_delta, "paimon": _write_paimon}
        writers[table_format](sources, folder)
        done.touch()
    return [Table(table_format, folder / source.name, source.name) for source in sources]


def _commits(source: Path) -> Iterator[pa.Table]:
    (file,) = source.glob("*.parquet")
    batches = pq.ParquetFile(file).iter_batches(batch_size=1_000_000)
    while some := list(islice(batches, BATCHES_PER_COMMIT)):
        # Columns may hold NULL, as in most tables, and carry none of the generator's metadata.
        rows = pa.Table.from_batches(some)
        yield pa.table(rows.columns, names=rows.column_names)


def _write_iceberg(sources: Sequence[Path], folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch, start_metastore(Path(scratch)) as metastore:
        catalog = hive_catalog(metastore)
        for source in sources:
            for rows in _commits(source):
                name, location = f"default.{source.name}", (folder / source.name).as_uri()
                catalog.create_table_if_not_exists(name, rows.schema, location).append(rows)


def _write_delta(sources: Sequence[Path], folder: Path) -> None:
    for source in sources:
        for rows in _commits(source):
            write_deltalake(folder / source.name, rows, mode="append")


def _write_paimon(sources: Sequence[Path], folder: Path) -> None:
    catalog = CatalogFactory.create({"warehouse": str(folder.parent)})
    catalog.create_database("default", True)
    for source in sources:
        for rows in _commits(source):
            name = f"default.{source.name}"
            catalog.create_table(name, Schema.from_pyarrow_schema(rows.schema), True)
            builder = catalog.get_table(name).new_batch_write_builder()
            write = builder.new_write()
            write.write_arrow(rows)
            builder.new_commit().commit(write.prepare_commit())
            write.close()
