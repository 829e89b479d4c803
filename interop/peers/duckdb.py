"""DuckDB, with extensions from installed packages instead of from the network."""

from pathlib import Path

import duckdb

from peers import installed


def connect_duckdb(*extensions: str) -> duckdb.DuckDBPyConnection:
    """Opens an in-memory database. `iceberg` needs `avro` before it."""
    connection = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    )
    for name in extensions:
        connection.load_extension(str(extension_file(name)))
    return connection


def extension_file(name: str) -> Path:
    (file,) = (installed.SITE_PACKAGES / f"duckdb_extension_{name}").rglob("*.duckdb_extension")
    return file
