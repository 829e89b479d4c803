//! Tests against a real Hive Metastore, which `cargo xtask interop` starts and names in:
//!
//! - `LAKELET_TEST_HMS_URI`;
//! - `LAKELET_TEST_WAREHOUSE`, a folder that both sides can write;
//! - `LAKELET_TEST_HMS_TRANSPORT`, if it is not `buffered`.

use std::path::Path;

use lakelet_core::ErrorKind;
use lakelet_core::metastore::contract;

use crate::hms::{assert_error, build};

fn required(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set"))
}

fn transport() -> String {
    std::env::var("LAKELET_TEST_HMS_TRANSPORT").unwrap_or_else(|_| "buffered".into())
}

#[tokio::test]
#[ignore = "needs a Hive Metastore"]
async fn keeps_the_contract() {
    let options = [("transport", &*transport()), ("timeout", "5m")];
    let store = build(&required("LAKELET_TEST_HMS_URI"), &options).unwrap();
    let warehouse = required("LAKELET_TEST_WAREHOUSE");
    contract::run(&*store, Path::new(&warehouse)).await.unwrap();
}

#[tokio::test]
#[ignore = "needs a Hive Metastore"]
async fn the_wrong_transport_is_suspected() {
    let uri = required("LAKELET_TEST_HMS_URI");
    let wrong = match transport().as_str() {
        "framed" => "buffered",
        _ => "framed",
    };
    let store = build(&uri, &[("transport", wrong), ("timeout", "2s")]).unwrap();
    let error = store.list_databases().await.unwrap_err();
    assert_error(&error, ErrorKind::Unavailable, &[&uri, "`transport`"]);
}
