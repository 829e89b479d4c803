//! Listings of any size, and records with little in them.

use std::collections::BTreeSet;

use lakelet_core::ErrorKind::{Corrupt, Unavailable};
use lakelet_core::metastore::{Metastore, PartitionFilter, TableKind, TableRecord};
use serde_json::json;

use super::double::{Double, Fault, REGION};
use super::{add_table, assert_error, build, start};

async fn add_partitions(double: &Double, store: &dyn Metastore, count: usize) -> TableRecord {
    let table = add_table(double, store).await;
    let mut state = double.state();
    let stored = state.own().table("db", "t").unwrap();
    for number in 0..count {
        stored.add_partition(json!({
            "Values": [number.to_string()],
            "StorageDescriptor": {"Columns": [{"Name": "own", "Type": "int"}]},
        }));
    }
    table
}

/// The numbers of the partitions that pass, in order. Each must have come with its columns.
async fn numbers(store: &dyn Metastore, table: &TableRecord, every: usize) -> Vec<usize> {
    let filter = PartitionFilter::new(move |all| {
        let numbers = all.iter().map(|one| one[0].parse::<usize>().unwrap());
        numbers.map(|number| number % every == 0).collect()
    });
    let mut numbers = Vec::new();
    for partition in store.get_partitions(table, &filter).await.unwrap() {
        assert_eq!(partition.storage.columns[0].name, "own");
        numbers.push(partition.values[0].parse().unwrap());
    }
    numbers.sort_unstable();
    numbers
}

#[tokio::test]
async fn listings_go_on_past_empty_pages() {
    let (double, store) = start();
    let table = add_partitions(&double, &*store, 100).await;
    for number in 0..250 {
        let record = json!({"Name": format!("n{number}")});
        double.state().own().add_database(record.clone());
        double.state().own().add_table("db", record);
    }
    for short_pages in [None, Some(9)] {
        double.state().own().short_pages = short_pages;
        assert_eq!(store.list_databases().await.unwrap().len(), 251);
        assert_eq!(store.list_tables("db").await.unwrap().len(), 251);
        assert_eq!(store.list_partitions(&table).await.unwrap().len(), 100);
        assert_eq!(numbers(&*store, &table, 1).await, Vec::from_iter(0..100));
    }
}

#[tokio::test]
async fn a_small_table_takes_one_call_and_a_large_one_is_read_in_segments() {
    for (count, segments) in [(1000, 0), (1001, 8)] {
        let (double, store) = start();
        let table = add_partitions(&double, &*store, count).await;
        assert_eq!(numbers(&*store, &table, 1).await, Vec::from_iter(0..count));
        let calls = double.bodies("GetPartitions");
        let asked = calls.iter().map(|call| &call["Segment"]["SegmentNumber"]);
        let asked: BTreeSet<_> = asked.filter_map(|number| number.as_u64()).collect();
        assert_eq!((calls.len(), asked.len()), (1 + segments, segments));
    }
}

#[tokio::test]
async fn a_server_that_ignores_segments_repeats_no_partition() {
    let (double, store) = start();
    let table = add_partitions(&double, &*store, 30).await;
    double.state().own().short_pages = Some(20);
    double.state().own().ignores_segments = true;
    assert_eq!(numbers(&*store, &table, 1).await, Vec::from_iter(0..30));
}

#[tokio::test]
async fn a_few_of_many_partitions_are_fetched_in_batches_until_none_is_unprocessed() {
    let (double, store) = start();
    let table = add_partitions(&double, &*store, 5500).await;
    let expected = Vec::from_iter((0..5500).step_by(5));
    assert_eq!(numbers(&*store, &table, 5).await, expected);
    let listings = double.bodies("GetPartitions");
    assert!((listings[1..].iter()).all(|call| call["ExcludeColumnSchema"] == true));
}

#[tokio::test]
async fn keys_that_stay_unprocessed_are_an_error() {
    let (double, store) = start();
    let table = add_partitions(&double, &*store, 30).await;
    double.state().own().short_pages = Some(20);
    let stuck = Fault::Answer(200, r#"{"UnprocessedKeys": [{"Values": ["7"]}]}"#);
    double.fail("BatchGetPartition", usize::MAX, stuck);
    let store = build(&double.endpoint, &[("timeout", "5s")]).unwrap();
    let filter = PartitionFilter::new(|all| all.iter().map(|one| one[0] == "7").collect());
    let error = store.get_partitions(&table, &filter).await.unwrap_err();
    assert_error(&error, Unavailable, &["unprocessed"]);
}

#[tokio::test]
async fn a_listing_that_never_ends_is_an_error() {
    let (double, store) = start();
    let again = Fault::Answer(200, r#"{"TableList": [], "NextToken": "again"}"#);
    double.fail("GetTables", usize::MAX, again);
    let error = store.list_tables("db").await.unwrap_err();
    assert_error(&error, Corrupt, &["circle"]);
}

#[tokio::test]
async fn a_record_needs_only_a_name() {
    let (double, store) = start();
    let view = json!({"Name": "v", "IsMultiDialectView": true});
    double.state().own().add_table("db", json!({"Name": "t"}));
    double.state().own().add_table("db", view);
    let mut expected = TableRecord::default();
    (expected.database, expected.name) = ("db".into(), "t".into());
    assert_eq!(store.get_table("db", "t").await.unwrap(), Some(expected));
    let view = store.get_table("db", "v").await.unwrap().unwrap();
    assert_eq!(view.kind, TableKind::View);
}

#[cfg(feature = "hive")]
#[tokio::test]
async fn records_with_no_storage_descriptor_break_only_their_own_queries() {
    let double = Double::start();
    let lake = super::lake_on(&double).await;
    lake.write("t/p=a/data", "one,more\n");
    let mut storage = super::text_files(&lake, "t");
    storage["SerdeInfo"]["Parameters"] = json!({"field.delim": ","});
    let keys = json!([{"Name": "p", "Type": "string"}]);
    let table = json!({"Name": "t", "StorageDescriptor": storage, "PartitionKeys": keys});
    let partition = json!({"Values": ["a"]});
    (double.state().own().add_table("db", table)).add_partition(partition);
    double
        .state()
        .own()
        .add_table("db", json!({"Name": "bare"}));

    assert_eq!(lake.rows("SELECT * FROM t").await, ["one a"]);
    assert_eq!(lake.rows("SHOW TABLES EXTENDED").await.len(), 2);
    let error = lake.error("SELECT * FROM bare").await;
    assert!(error.contains("cannot read table aws.db.bare"), "{error}");
}

#[tokio::test]
async fn every_call_names_the_catalog() {
    let (double, warehouse) = (Double::start(), tempfile::tempdir().unwrap());
    let id = "000000000007:s3tablescatalog/lake";
    double.state().catalog(REGION, id).short_pages = Some(100);
    let store = build(&double.endpoint, &[("catalog_id", id)]).unwrap();
    let checked = lakelet_core::metastore::contract::run(&*store, warehouse.path());
    checked.await.unwrap();
    for call in double.calls() {
        assert_eq!(call.body["CatalogId"], id, "{call:?}");
    }
}
