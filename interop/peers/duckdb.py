"""DuckDB, with extensions from installed packages instead of from the network."""

import duckdb

from peers import installed


def connect_duckdb(*extensions: str) -> duckdb.DuckDBPyConnection:
    """Opens an in-memory database. `iceberg` needs `avro` before it."""
    connection = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    )
    for name in extensions:
        package = installed.SITE_PACKAGES / f"duckdb_extension_{name}"
        (file,) = package.rglob("*.duckdb_extension")
        connection.load_extension(str(file))
    return connection
