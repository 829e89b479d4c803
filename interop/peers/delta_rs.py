"""delta-rs, through the one of its readers that knows deletion vectors and column mapping."""

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder


def read_with_delta_rs(table: DeltaTable) -> pa.Table:
    return pa.table(QueryBuilder().register("t", table).execute("SELECT * FROM t").read_all())
