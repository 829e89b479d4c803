"""The tables and queries of TPC-H and TPC-DS."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from peers import process
from peers.duckdb import connect_duckdb


@contextmanager
def whole_or_absent(folder: Path) -> Iterator[Path]:
    """A place to fill, which then becomes `folder`. An interrupted run leaves no half of it."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch) / folder.name
        draft.mkdir()
        yield draft
        draft.rename(folder)


def tables(cache: Path, suite: str, scale: str) -> list[Path]:
    """A folder for each table, holding one Parquet file. They are generated on first use."""
    folder = cache / f"{suite}-{scale}"
    if not folder.exists():
        with whole_or_absent(folder) as draft:
            {"tpch": _generate_tpch, "tpcds": _generate_tpcds}[suite](draft, scale)
            for file in sorted(draft.glob("*.parquet")):
                (draft / file.stem).mkdir()
                file.rename(draft / file.stem / file.name)
    return sorted(folder.iterdir())


def queries(suite: str) -> list[str]:
    """As DuckDB's extension of that name has them."""
    with connect_duckdb(suite) as duckdb:
        rows = duckdb.execute(f"SELECT query FROM {suite}_queries() ORDER BY query_nr").fetchall()
    return [query.strip().removesuffix(";") for (query,) in rows]


def _generate_tpch(folder: Path, scale: str) -> None:
    generator = Path(sys.executable).with_name("tpchgen-cli")
    process.run([generator, "parquet", "-s", scale, "--output-dir", folder], folder.parent)


def _generate_tpcds(folder: Path, scale: str) -> None:
    with connect_duckdb("tpcds") as duckdb:
        duckdb.execute("CALL dsdgen(sf = ?)", [float(scale)])
        for (name,) in duckdb.execute("SHOW TABLES").fetchall():
            duckdb.table(name).write_parquet(str(folder / f"{name}.parquet"))
