//! Records as other engines leave them. SQL cannot make these, so they go straight to the metastore.

use lakelet_core::config::CatalogOptions;
use lakelet_core::metastore::{Column, TableRecord};

use super::*;

/// A lake with the fixture `history` in the folder `t`, and a record `t` whose columns are stale.
async fn lake_with_record(marker: (&str, &str), location: &str, path: Option<&str>) -> Lake {
    let lake = Lake::new();
    lake.copy_fixture("delta/history", "t");
    let absolute = |folder| format!("file:{}", lake.path(folder).display());

    let mut record = TableRecord::default();
    (record.database, record.name) = ("default".into(), "t".into());
    record.parameters.insert(marker.0.into(), marker.1.into());
    record.storage.columns = vec![Column::new("col", "array<string>")];
    record.storage.location = Some(absolute(location));
    let path = path.map(|path| ("path".into(), absolute(path)));
    record.storage.serde_parameters.extend(path);

    let values = [("type".into(), "local".into())].into();
    let options = CatalogOptions::new("local", values, Some(lake.path("home"))).unwrap();
    let metastore = options.build_metastore().unwrap();
    metastore.create_table(&record).await.unwrap();
    lake
}

const SPARK: (&str, &str) = ("spark.sql.sources.provider", "delta");

#[tokio::test]
async fn sparks_record_is_read_and_listed_by_its_serde_path() {
    let lake = lake_with_record(SPARK, "db/t-__PLACEHOLDER__", Some("t")).await;
    assert_eq!(lake.rows(IDS).await, ["1", "3", "5"]);
    let listing = lake.rows("SHOW TABLES EXTENDED").await.concat();
    assert!(
        listing.starts_with("t delta file:${SCRATCH}/t true"),
        "{listing}"
    );
}

#[tokio::test]
async fn no_location_is_guessed_from_a_placeholder() {
    let lake = lake_with_record(SPARK, "t-__PLACEHOLDER__", None).await;
    let message = lake.error(IDS).await;
    assert!(
        message.contains("does not say where the table is"),
        "{message}"
    );
}

#[tokio::test]
async fn athenas_record_is_read_through_the_log() {
    let lake = lake_with_record(("table_type", "delta"), "t", None).await;
    assert_eq!(lake.rows(IDS).await, ["1", "3", "5"]);
}
