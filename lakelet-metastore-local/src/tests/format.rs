//! Files of format version 1 open whole, and other files are refused and left as they are.

use lakelet_core::ErrorKind;
use lakelet_core::metastore::{
    Column, PartitionFilter, PartitionRecord, Properties, TableKind, TableRecord,
};
use tempfile::{TempDir, tempdir};

use super::{database, open};

const VERSION_1: &str = include_str!("version_1.sql");

fn catalog_of(sql: &str) -> TempDir {
    let folder = tempdir().unwrap();
    let file = rusqlite::Connection::open(folder.path().join("catalog.sqlite")).unwrap();
    file.execute_batch(sql).unwrap();
    folder
}

fn damaged_catalog(damage: impl FnOnce(&mut Vec<u8>)) -> TempDir {
    let folder = catalog_of(VERSION_1);
    let path = folder.path().join("catalog.sqlite");
    let mut bytes = std::fs::read(&path).unwrap();
    damage(&mut bytes);
    std::fs::write(path, bytes).unwrap();
    folder
}

fn properties(key: &str, value: &str) -> Properties {
    [(key.into(), value.into())].into()
}

fn table(name: &str, kind: TableKind) -> TableRecord {
    let mut table = TableRecord::default();
    table.database = "sales".into();
    table.name = name.into();
    table.kind = kind;
    table
}

fn orders() -> TableRecord {
    let mut orders = table("orders", TableKind::Managed);
    orders.owner = Some("ana".into());
    orders.partition_keys = vec![Column::new("city", "string")];
    orders.parameters = properties("comment", "orders");
    let storage = &mut orders.storage;
    storage.columns = vec![Column::new("id", "bigint")];
    storage.columns[0].comment = Some("the key".into());
    storage.location = Some("s3a://lake/sales/orders".into());
    storage.input_format = Some("In".into());
    storage.output_format = Some("Out".into());
    storage.serde = Some("SerDe".into());
    storage.serde_parameters = properties("field.delim", "\u{1}");
    storage.bucket_columns = vec!["id".into()];
    storage.bucket_count = Some(4);
    storage.parameters = properties("a", "b");
    orders
}

#[tokio::test]
async fn version_1_opens_whole() {
    let folder = catalog_of(VERSION_1);
    let store = open(folder.path());
    assert_eq!(store.list_databases().await.unwrap(), ["default", "sales"]);

    let mut sales = database("sales");
    sales.location = Some("s3a://lake/sales".into());
    sales.comment = Some("what we sold".into());
    sales.parameters = properties("team", "data");
    assert_eq!(store.get_database("sales").await.unwrap(), Some(sales));

    let mut view = table("recent", TableKind::View);
    view.view_original_text = Some("FROM orders".into());
    view.view_expanded_text = Some("FROM sales.orders".into());
    for table in [orders(), view] {
        let stored = store.get_table("sales", &table.name).await.unwrap();
        assert_eq!(stored, Some(table));
    }

    let mut partition = PartitionRecord::default();
    partition.values = vec!["Zürich/\"old\"".into()];
    partition.storage.location = Some("s3a://lake/elsewhere".into());
    partition.parameters = properties("numRows", "7");
    let orders = orders();
    let all = PartitionFilter::all();
    let stored = store.get_partitions(&orders, &all).await.unwrap();
    assert_eq!(stored, [partition]);
    let values = &stored[0].values;
    store.drop_partition(&orders, values).await.unwrap();
}

/// A read and a write both fail, naming the file and the reason, and the file stays the same.
async fn assert_refused(folder: TempDir, kind: ErrorKind, reason: &str) {
    let path = folder.path().join("catalog.sqlite");
    let before = std::fs::read(&path).unwrap();
    let store = open(folder.path());
    let read = store.list_partitions(&orders()).await.unwrap_err();
    let write = store.create_database(&database("new")).await.unwrap_err();
    for error in [read, write] {
        let text = error.to_string();
        assert_eq!(error.kind(), kind, "{text}");
        assert!(text.contains(path.to_str().unwrap()), "{text}");
        assert!(text.contains(reason), "{text}");
    }
    assert!(std::fs::read(&path).unwrap() == before);
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[tokio::test]
async fn a_newer_version_is_refused() {
    let folder = catalog_of(&format!("{VERSION_1} PRAGMA user_version = 2"));
    assert_refused(folder, ErrorKind::Unsupported, "format version 2").await;
}

#[tokio::test]
async fn a_foreign_file_is_refused() {
    for folder in [
        catalog_of("CREATE TABLE notes (text)"),
        catalog_of("PRAGMA application_id = 7; PRAGMA user_version = 1"),
        damaged_catalog(|bytes| *bytes = b"a shopping list".to_vec()),
        damaged_catalog(|bytes| *bytes = b"\n".to_vec()),
    ] {
        assert_refused(folder, ErrorKind::Corrupt, "not a Lakelet catalog").await;
    }
}

#[tokio::test]
async fn a_damaged_file_is_refused() {
    for folder in [
        damaged_catalog(|bytes| bytes.truncate(bytes.len() / 2)),
        // The last page indexes partitions, so the write would not come across it by itself.
        damaged_catalog(|bytes| bytes.rchunks_mut(4096).next().unwrap().fill(0xff)),
    ] {
        assert_refused(folder, ErrorKind::Corrupt, "damaged").await;
    }
}

#[tokio::test]
async fn a_damaged_record_spoils_only_itself() {
    let damage = "UPDATE tables SET record = '{' WHERE name = 'recent'";
    let folder = catalog_of(&format!("{VERSION_1} {damage}"));
    let store = open(folder.path());
    let error = store.get_table("sales", "recent").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Corrupt);
    let names = store.list_tables("sales").await.unwrap();
    assert_eq!(names, ["orders", "recent"]);
    store.drop_table("sales", "recent").await.unwrap();
}
