//! Every format keeps the contract, and so does the example of a format from outside.

#[path = "../../../examples/arrow-format/src/lib.rs"]
mod arrow_format;

use lakelet_core::config::CatalogOptions;
use lakelet_testkit::contract;

use crate::lake::Lake;
use crate::write::FORMATS;

#[tokio::test(flavor = "multi_thread")]
async fn every_format_keeps_it() {
    for format in FORMATS.into_iter().chain(["arrow"]) {
        eprintln!("{format}");
        let scratch = tempfile::tempdir().unwrap();
        (contract::run(format, scratch.path()).await).unwrap_or_else(|error| panic!("{error}"));
    }
}

#[tokio::test]
async fn the_example_travels_in_time() {
    let lake = Lake::new();
    lake.rows(
        "CREATE TABLE t WITH (format = 'arrow') AS SELECT [1] AS a; INSERT INTO t VALUES ([2])",
    )
    .await;
    assert_eq!(lake.rows("SELECT * FROM t VERSION AS OF 1").await, ["[1]"]);
    assert_eq!(
        lake.rows("SELECT * FROM t ORDER BY a[1]").await,
        ["[1]", "[2]"]
    );
}

/// Checks a catalog that holds tables of one format. Each line of its options is `key = 'value'`.
pub async fn check_one_format_catalog(options: &str) {
    let lake = Lake::in_catalog(options);
    let create = async |database: &str, table: &str| {
        let sql = format!("CREATE TABLE `{database}`.`{table}` (id INT)");
        lake.run(&sql).await.map(drop)
    };
    let options = lake.with_folders(options).replace('\'', "");
    let values = options.lines().filter_map(|line| line.split_once(" = "));
    let values = values
        .map(|(key, value)| (key.into(), value.into()))
        .collect();
    let store = CatalogOptions::new("local", values, None)
        .unwrap()
        .build_metastore()
        .unwrap();
    let checked = lakelet_core::metastore::contract::run_for_one_format(&*store, create).await;
    checked.unwrap_or_else(|error| panic!("{error}"));
}
