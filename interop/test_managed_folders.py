"""Where managed tables go beside Hive's own, in a real metastore."""

from hive_metastore.ttypes import Database

CREATE = "CREATE TABLE {} AS SELECT 1 AS n"


def with_warehouse(lakelet, metastore, folder):
    variables = {"LAKELET_CATALOGS__HMS__WAREHOUSE_LOCATION": str(folder)}
    return lakelet.on(metastore.uri, "default").with_variables(**variables)


def tables_in(folder):
    return sorted(str(file.parent.relative_to(folder)) for file in folder.rglob("*.parquet"))


def test_a_location_that_hive_was_given_wins(lakelet, metastore, tmp_path):
    root = tmp_path / "lake"
    with metastore.client() as client:
        location = f"file:{root}/restricted/hr.db"
        client.create_database(Database(name="hr", locationUri=location, parameters={}))
    lakelet.on(metastore.uri, "hr").query(CREATE.format("pay"))
    with_warehouse(lakelet, metastore, root / "public").query(CREATE.format("hr.staff"))
    assert tables_in(root) == ["restricted/hr.db/pay", "restricted/hr.db/staff"]


def test_a_location_that_hive_made_up_does_not(lakelet, metastore, schema, tmp_path):
    error = lakelet.on(metastore.uri, schema).error(CREATE.format("t"))
    assert "has no warehouse" in error

    root = tmp_path / "lake"
    lakelet = with_warehouse(lakelet, metastore, root)
    lakelet.query(CREATE.format(f"{schema}.t"), CREATE.format("default.in_default"))
    assert tables_in(root) == ["default/in_default", f"{schema}/t"]
    lakelet.query("DROP TABLE default.in_default")


def test_hives_own_warehouse_gets_hives_folders(lakelet, metastore):
    lakelet = with_warehouse(lakelet, metastore, metastore.warehouse)
    lakelet.query("CREATE SCHEMA beside_hive", CREATE.format("beside_hive.orders"))
    assert tables_in(metastore.warehouse / "beside_hive.db") == ["orders"]
    # Hive's table `default.beside_hive` would have this folder.
    assert not (metastore.warehouse / "beside_hive").exists()
