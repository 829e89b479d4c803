"""Tables that Trino writes on a real HDFS are read by address, and by a logical name."""

import pytest

from peers import process
from peers.rows import assert_same_rows

DATABASE = "on_hdfs"
SOURCE = """SELECT n AS id, rpad('', n % 50, 'x') AS v,
                   element_at(ARRAY[VARCHAR 'a b', 'x#y?', '100%', 'a+b'], n % 4 + 1) AS p
            FROM UNNEST(sequence(1, 400)) AS numbers (n)"""


@pytest.fixture(scope="module")
def expected(trino, hdfs):
    """Trino's rows of each table that it wrote."""
    hive, iceberg = f"hive.{DATABASE}.files", f"iceberg.{DATABASE}.changed"
    trino.query(
        f"CREATE SCHEMA hive.{DATABASE} WITH (location = '{hdfs.uri}/entrepôt')",
        f"CREATE TABLE {hive} WITH (format = 'PARQUET', partitioned_by = ARRAY['p']) AS {SOURCE}",
        f"CREATE TABLE {iceberg} WITH (partitioning = ARRAY['p']) AS {SOURCE}",
        f"DELETE FROM {iceberg} WHERE id % 7 = 0",
    )
    return {name.split(".")[-1]: trino.query(f"SELECT * FROM {name}") for name in [hive, iceberg]}


@pytest.mark.parametrize("table", ["files", "changed"])
def test_hive_and_iceberg(table, expected, lakelet, metastore):
    rows = lakelet.on(metastore.uri, DATABASE).query(f"SELECT * FROM {table}")
    assert len(rows) > 300
    assert_same_rows(rows, expected[table])


@pytest.mark.parametrize(
    ("variable", "below"), [("HADOOP_CONF_DIR", "."), ("HADOOP_HOME", "etc/hadoop")]
)
def test_a_logical_name_whose_first_name_node_is_down(
    variable, below, expected, lakelet, hdfs, tmp_path
):
    with process.closed_port() as down:
        # No host can have this name, so only the settings give it a meaning.
        settings = {
            "dfs.nameservices": "lake.invalid",
            "dfs.ha.namenodes.lake.invalid": "one,two",
            "dfs.namenode.rpc-address.lake.invalid.one": f"127.0.0.1:{down}",
            "dfs.namenode.rpc-address.lake.invalid.two": f"127.0.0.1:{hdfs.port}",
        }
        process.write_hadoop_settings(tmp_path / "hadoop" / below / "hdfs-site.xml", settings)
        rows = lakelet.with_variables(**{variable: str(tmp_path / "hadoop")}).query(
            """CREATE EXTERNAL TABLE t (id BIGINT, v STRING) PARTITIONED BY (p STRING)
               STORED AS PARQUET LOCATION 'hdfs://lake.invalid/entrepôt/files'""",
            "MSCK REPAIR TABLE t",
            "SELECT * FROM t",
        )
    assert_same_rows(rows, expected["files"])


def test_a_missing_folder_is_an_error(lakelet, hdfs):
    create = f"CREATE EXTERNAL TABLE t (id INT) STORED AS PARQUET LOCATION '{hdfs.uri}/absent'"
    assert "/absent does not exist" in lakelet.error(create, "SELECT * FROM t")
