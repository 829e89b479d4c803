//! Where a managed table goes. The interop suite has the Hive Metastore's cases.

use serde_json::json;

use super::double::Double;
use super::lake_on;

#[tokio::test]
async fn the_location_of_a_schema_wins_and_needs_no_warehouse() {
    let double = Double::start();
    let lake = lake_on(&double).await;
    let record =
        json!({"Name": "hr", "LocationUri": lake.with_folders("file:${SCRATCH}/restricted")});
    double.state().own().add_database(record);
    lake.rows(
        "CREATE TABLE hr.a AS SELECT 1 AS n;
         SET hive.metastore.warehouse.dir = '${SCRATCH}/public';
         CREATE TABLE hr.b AS SELECT 1 AS n",
    )
    .await;
    let files = ["restricted/a", "restricted/b", "public"].map(|folder| lake.files(folder).len());
    assert_eq!(files, [1, 1, 0]);
}

#[tokio::test]
async fn a_warehouse_that_holds_the_tables_of_default_gets_hives_folders() {
    let double = Double::start();
    let lake = lake_on(&double).await;
    let record = json!({"Name": "default", "LocationUri": lake.with_folders("file:${SCRATCH}/w")});
    double.state().own().add_database(record);
    lake.rows(
        "SET hive.metastore.warehouse.dir = '${SCRATCH}/w';
         CREATE TABLE db.orders AS SELECT 99 AS n;
         CREATE TABLE default.db AS SELECT 1 AS n",
    )
    .await;
    assert_eq!(lake.files("w/db.db/orders").len(), 1);
    assert_eq!(lake.rows("SELECT * FROM default.db").await, ["1"]);
}
