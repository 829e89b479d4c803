"""The TPC-H tables, queries and the rule for a right answer."""

import sys
import tempfile
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from peers import process
from peers.duckdb import connect_duckdb
from peers.rows import Row, assert_same_rows


def tables(cache: Path, scale: str) -> list[Path]:
    """A folder for each table, holding one Parquet file. They are generated on first use."""
    folder = cache / f"tpch-{scale}"
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            generated = Path(scratch) / "tables"
            generator = Path(sys.executable).with_name("tpchgen-cli")
            process.run([generator, "parquet", "-s", scale, "--output-dir", generated], cache)
            for file in sorted(generated.glob("*.parquet")):
                (generated / file.stem).mkdir()
                file.rename(generated / file.stem / file.name)
            # One rename, so that an interrupted run leaves no half of the data.
            generated.rename(folder)
    return sorted(folder.iterdir())


def queries() -> list[str]:
    """The 22 queries, as DuckDB's `tpch` extension has them."""
    with connect_duckdb("tpch") as duckdb:
        rows = duckdb.execute("SELECT query FROM tpch_queries() ORDER BY query_nr").fetchall()
    return [query.strip().removesuffix(";") for (query,) in rows]


def check_answer(actual: Sequence[Row], duckdb: Sequence[Row]) -> None:
    """Fails unless the rows are DuckDB's, in the same order."""
    if len(actual) == len(duckdb):
        actual = [_allow_rounding(*rows) for rows in zip(actual, duckdb, strict=True)]
    assert_same_rows(actual, duckdb, ordered=True)


def _allow_rounding(actual: Row, duckdb: Row) -> Row:
    """DuckDB divides decimals as doubles. DataFusion keeps six or more decimal places."""

    def cell(ours: Any, theirs: Any) -> Any:
        comparable = isinstance(ours, Decimal) and isinstance(theirs, float)
        return theirs if comparable and abs(float(ours) - theirs) < 1e-6 else ours

    return tuple(map(cell, actual, duckdb)) if len(actual) == len(duckdb) else actual
