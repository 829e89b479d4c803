//! The Glue plugin against a double. Only `moto` reaches an emulator, and nothing reaches AWS.

mod commits;
mod credentials;
mod double;
mod faults;
#[cfg(feature = "hive")]
mod filters;
#[cfg(feature = "hive")]
mod lake_formation;
#[cfg(feature = "hive")]
mod links;
#[cfg(feature = "hive")]
mod locations;
mod reads;
mod writes;

use std::sync::Arc;

use lakelet_core::config::CatalogOptions;
use lakelet_core::metastore::{Metastore, TableRecord, contract};
use lakelet_core::{Error, ErrorKind, Result};
use serde_json::{Value, json};

use self::double::{Double, REGION};
use crate::lake::Lake;

const SECRET: &str = "hunter2hunter2";

/// With a region and keys, so that the SDK looks for neither.
fn build(endpoint: &str, options: &[(&str, &str)]) -> Result<Arc<dyn Metastore>> {
    let usual = [
        ("type", "glue"),
        ("endpoint", endpoint),
        ("region", REGION),
        ("key_id", "KEY"),
        ("secret", SECRET),
    ];
    let values = usual.iter().chain(options);
    let values = values.map(|&(key, value)| (key.into(), value.into()));
    CatalogOptions::new("aws", values.collect(), None)?.build_metastore()
}

fn start() -> (Double, Arc<dyn Metastore>) {
    let double = Double::start();
    let store = build(&double.endpoint, &[]).unwrap();
    (double, store)
}

/// An engine whose default schema is the double's `db`.
async fn lake_on(double: &Double) -> Lake {
    let (lake, endpoint) = (Lake::new(), &double.endpoint);
    lake.rows(&format!(
        "ATTACH '' AS aws (TYPE glue, ENDPOINT '{endpoint}', REGION '{REGION}',
                           KEY_ID 'KEY', SECRET '{SECRET}');
         USE aws.db"
    ))
    .await;
    lake
}

/// The storage descriptor of text files with one column, `word`, in a folder of the lake.
fn text_files(lake: &Lake, folder: &str) -> Value {
    json!({
        "Columns": [{"Name": "word", "Type": "STRING"}],
        "Location": format!("file:{}", lake.path(folder).display()),
        "InputFormat": "org.apache.hadoop.mapred.TextInputFormat",
        "SerdeInfo": {"SerializationLibrary": "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe"},
    })
}

/// Adds `db.t`, with one partition key and the parameter `version`, and fetches its record.
async fn add_table(double: &Double, store: &dyn Metastore) -> TableRecord {
    let record = json!({
        "Name": "t",
        "PartitionKeys": [{"Name": "n", "Type": "int"}],
        "Parameters": {"version": "0"},
    });
    double.state().own().add_table("db", record);
    store.get_table("db", "t").await.unwrap().unwrap()
}

#[track_caller]
fn assert_error(error: &Error, kind: ErrorKind, parts: &[&str]) {
    assert_eq!(error.kind(), kind, "{error}");
    for part in parts {
        assert!(error.to_string().contains(part), "no {part:?} in: {error}");
    }
    assert!(!format!("{error:?}").contains("hunter2"), "{error}");
}

#[tokio::test]
async fn keeps_the_contract() {
    for short_pages in [None, Some(20)] {
        let ((double, store), warehouse) = (start(), tempfile::tempdir().unwrap());
        double.state().own().short_pages = short_pages;
        contract::run(&*store, warehouse.path()).await.unwrap();
    }
}

/// moto accepts a stale `VersionId`, so racing writers would all win.
#[tokio::test]
#[ignore = "needs moto, which `cargo xtask interop` starts and names in LAKELET_TEST_GLUE_ENDPOINT"]
async fn moto_keeps_the_contract() {
    let endpoint = std::env::var("LAKELET_TEST_GLUE_ENDPOINT").unwrap();
    let store = build(&endpoint, &[("timeout", "5m")]).unwrap();
    let warehouse = tempfile::tempdir().unwrap();
    let checked = contract::run_without_races(&*store, warehouse.path());
    checked.await.unwrap();
}
