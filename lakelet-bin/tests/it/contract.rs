//! Every format keeps the contract, and so does the example of a format from outside.

#[path = "../../../examples/arrow-format/src/lib.rs"]
mod arrow_format;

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
