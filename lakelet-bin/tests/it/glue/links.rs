//! Resource links are read as their targets, and never change them.

use serde_json::{Value, json};

use super::double::{Catalog, Double};
use super::{lake_on, text_files};
use crate::lake::Lake;

const OWNER: &str = "999999999999";

/// Adds `sales.orders`: a managed table with one partition, and one row.
fn add_target(catalog: &mut Catalog, lake: &Lake) {
    lake.write("orders/p=a/data", "shared\n");
    catalog.add_database(json!({"Name": "sales"}));
    let record = json!({
        "Name": "orders",
        "DatabaseName": "sales",
        "TableType": "MANAGED_TABLE",
        "PartitionKeys": [{"Name": "p", "Type": "string"}],
        "StorageDescriptor": text_files(lake, "orders"),
    });
    let partition = json!({"Values": ["a"], "StorageDescriptor": text_files(lake, "orders/p=a")});
    catalog.add_table("sales", record).add_partition(partition);
}

fn add_link(double: &Double, name: &str, target: Value) {
    let record = json!({"Name": name, "TargetTable": target});
    double.state().own().add_table("db", record);
}

#[tokio::test]
async fn a_table_link_is_followed_to_another_account_and_region() {
    let double = Double::start();
    let lake = lake_on(&double).await;
    add_target(double.state().catalog("us-east-2", OWNER), &lake);
    let target = json!({
        "CatalogId": OWNER, "Region": "us-east-2", "DatabaseName": "sales", "Name": "orders",
    });
    add_link(&double, "near", target);
    add_link(
        &double,
        "far",
        json!({"DatabaseName": "db", "Name": "near"}),
    );

    assert_eq!(
        lake.rows("SELECT * FROM far WHERE p = 'a'").await,
        ["shared a"]
    );
    assert_eq!(lake.rows("SHOW PARTITIONS near").await, ["p=a"]);
    let error = lake.error("ALTER TABLE near ADD PARTITION (p = 'b')").await;
    assert!(
        error.contains("resource link, which is read-only"),
        "{error}"
    );

    assert!(!lake.path("orders/p=b").exists());

    lake.rows("DROP TABLE far").await;
    assert_eq!(lake.rows("SELECT * FROM near").await, ["shared a"]);
}

#[tokio::test]
async fn a_link_that_leads_nowhere_says_so() {
    let double = Double::start();
    let lake = lake_on(&double).await;
    for (name, target, expected) in [
        ("dangling", json!({"Name": "gone"}), "link to db.gone"),
        ("circle", json!({"Name": "circle"}), "no table in 8 steps"),
        ("odd", json!({"Name": "t", "Region": "a/b"}), "bad region"),
    ] {
        add_link(&double, name, target);
        let error = lake.error(&format!("SELECT * FROM {name}")).await;
        assert!(error.contains(expected), "{error}");
    }
    assert_eq!(lake.rows("SHOW TABLES EXTENDED").await.len(), 3);
}

#[tokio::test]
async fn a_database_link_shows_tables_that_it_cannot_change() {
    let double = Double::start();
    let lake = lake_on(&double).await;
    add_target(double.state().own(), &lake);
    let link = json!({"Name": "linked", "TargetDatabase": {"DatabaseName": "sales"}});
    double.state().own().add_database(link);
    double
        .state()
        .own()
        .add_table("sales", json!({"Name": "external"}));

    assert_eq!(lake.rows("SELECT * FROM linked.orders").await, ["shared a"]);
    let error = lake.error("DROP TABLE linked.external").await;
    assert!(error.contains("`linked` is a resource link"), "{error}");
    let before = lake.files("orders");
    for statement in [
        "INSERT INTO linked.orders VALUES ('ours', 'a')",
        "INSERT OVERWRITE linked.orders VALUES ('ours', 'a')",
        "ALTER TABLE linked.orders ADD PARTITION (p = 'b')",
        "ALTER TABLE linked.orders DROP PARTITION (p = 'a')",
        "CREATE TABLE linked.more WITH (location = '${SCRATCH}/orders/p=b') AS SELECT 1 AS n",
        "DROP SCHEMA linked CASCADE",
    ] {
        let error = lake.error(statement).await;
        assert!(error.contains("`linked` is a resource link"), "{error}");
        assert_eq!(lake.files("orders"), before, "{statement}");
        assert!(!lake.path("orders/p=b").exists(), "{statement}");
    }
    lake.rows("DROP SCHEMA linked").await;
    assert_eq!(lake.rows("SHOW TABLES IN sales").await.len(), 2);
}
