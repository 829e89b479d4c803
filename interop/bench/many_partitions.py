"""One set of tiny files, a partition each, as a Hive, an Iceberg and a Delta table."""

import io
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable
from deltalake.transaction import AddAction, RemoveAction
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record

from fixtures.iceberg import hive_catalog
from peers.lakelet import Lakelet
from peers.metastore import Metastore

PARTITIONS, FILES_PER_COMMIT, ROWS_PER_FILE = 100_000, 1000, 10
SCHEMA = pa.schema([("id", pa.int64()), ("p", pa.int32())])


def write_tables(folder: Path, metastore: Metastore, lakelet: Lakelet) -> None:
    """Makes `hive`, `iceberg` and `delta` in the metastore. Delta's log lies beside the files."""
    data = folder / "delta"
    delta = DeltaTable.create(data, SCHEMA, partition_by=["p"])
    # While it is empty: the metastore lists every file of a table that it is given.
    lakelet.query(f"CREATE EXTERNAL TABLE delta WITH (format = 'delta', location = '{data}')")
    stored = pa.schema([SCHEMA.field("id").with_metadata({"PARQUET:field_id": "1"})])
    file = io.BytesIO()
    pq.write_table(pa.table([list(range(ROWS_PER_FILE))], schema=stored), file)
    contents = file.getvalue()
    for p in range(PARTITIONS):
        (data / f"p={p}").mkdir()
        (data / _name(p)).write_bytes(contents)

    statistics = f'{{"numRecords": {ROWS_PER_FILE}}}'
    actions: list[AddAction | RemoveAction] = [
        AddAction(_name(p), len(contents), {"p": str(p)}, 0, True, statistics)
        for p in range(PARTITIONS)
    ]
    delta.create_write_transaction(actions, "append", delta.schema(), ["p"])
    DeltaTable(data).create_checkpoint()

    location = (folder / "iceberg").as_uri()
    iceberg = hive_catalog(metastore).create_table("default.iceberg", SCHEMA, location)
    with iceberg.update_spec() as spec:
        spec.add_identity("p")
    for first in range(0, PARTITIONS, FILES_PER_COMMIT):
        with iceberg.transaction() as commit, commit.update_snapshot().fast_append() as append:
            for p in range(first, first + FILES_PER_COMMIT):
                append.append_data_file(
                    _iceberg_file(data, p, len(contents), iceberg.spec().spec_id)
                )

    lakelet.query(
        f"""CREATE EXTERNAL TABLE hive (id BIGINT) PARTITIONED BY (p INT)
            STORED AS PARQUET LOCATION '{data}'""",
        "MSCK REPAIR TABLE hive",
    )


def _name(p: int) -> str:
    return f"p={p}/0.parquet"


def _iceberg_file(data: Path, p: int, size: int, spec_id: int) -> DataFile:
    file = DataFile.from_args(
        content=DataFileContent.DATA,
        file_path=f"file://{data / _name(p)}",
        file_format=FileFormat.PARQUET,
        partition=Record(p),
        record_count=ROWS_PER_FILE,
        file_size_in_bytes=size,
    )
    file.spec_id = spec_id
    return file
