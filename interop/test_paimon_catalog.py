"""Paimon's file-system catalog, shared with pypaimon."""

import pyarrow as pa
from pypaimon import CatalogFactory, Schema


def test_each_finds_the_tables_of_the_other(lakelet, tmp_path):
    theirs = CatalogFactory.create({"warehouse": str(tmp_path / "warehouse")})
    theirs.create_database("Sales", False)
    columns = pa.schema([("id", pa.int64())])
    theirs.create_table("Sales.Orders", Schema.from_pyarrow_schema(columns), False)
    writing = theirs.get_table("Sales.Orders").new_batch_write_builder()
    writer = writing.new_write()
    writer.write_arrow(pa.table({"id": [1]}, columns))
    writing.new_commit().commit(writer.prepare_commit())
    writer.close()

    ours = lakelet.with_catalog("wh", type="paimon", uri=str(tmp_path / "warehouse"))
    assert "also written by pypaimon" in ours.error("INSERT INTO sales.orders VALUES (2)")
    ours.with_variables(LAKELET_CATALOGS__WH__WRITABLE="true").query(
        "INSERT INTO sales.orders VALUES (2)",
        "CREATE SCHEMA reports",
        "CREATE TABLE reports.totals AS SELECT sum(id) AS total FROM sales.orders",
        "DROP TABLE sales.orders",
    )
    assert theirs.list_tables("Sales") == []
    assert theirs.list_tables("reports") == ["totals"]
    reading = theirs.get_table("reports.totals").new_read_builder()
    rows = reading.new_read().to_arrow(reading.new_scan().plan().splits())
    assert rows.to_pylist() == [{"total": 3}]
