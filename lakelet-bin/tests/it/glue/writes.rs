//! Updates are guarded, keep what we do not understand, and are never sent twice.

use lakelet_core::ErrorKind::{LimitExceeded, Unavailable, Unsupported};
use lakelet_core::metastore::{PartitionRecord, SwapOutcome};
use serde_json::json;

use super::double::{Fault, THROTTLING};
use super::{add_table, assert_error, start};

#[tokio::test]
async fn an_update_keeps_every_field_and_archives_nothing() {
    let (double, store) = start();
    let mut record = json!({
        "Name": "t", "Description": "Orders", "Owner": "ana", "Retention": 7,
        "TableType": "EXTERNAL_TABLE", "LastAccessTime": 1_700_000_000, "PartitionKeys": [],
        "Parameters": {"EXTERNAL": "TRUE", "version": "0"},
        "StorageDescriptor": {
            "Columns": [{"Name": "id", "Type": "int", "Parameters": {"iceberg.field.id": "1"}}],
            "Location": "s3://lake/t", "AdditionalLocations": ["s3://lake/more"],
            "Compressed": true, "NumberOfBuckets": 4, "BucketColumns": ["id"],
            "SortColumns": [{"Column": "id", "SortOrder": 1}], "StoredAsSubDirectories": true,
            "SerdeInfo": {"Name": "named", "Parameters": {}}, "Parameters": {"a": "b"},
        },
    });
    double.state().own().add_table("db", record.clone());
    let mut table = store.get_table("db", "t").await.unwrap().unwrap();
    table.parameters.insert("version".into(), "1".into());

    let outcome = store.swap_table(&table, "version", "0").await.unwrap();
    assert!(matches!(outcome, SwapOutcome::Applied), "{outcome:?}");
    record["Parameters"]["version"] = "1".into();
    record["VersionId"] = "1".into();
    let mut state = double.state();
    let stored = state.own().table("db", "t").unwrap();
    assert_eq!((&stored.record, stored.archived_versions), (&record, 0));
}

#[tokio::test]
async fn an_update_keeps_what_was_altered_after_its_record_was_read() {
    let (double, store) = start();
    let mut table = add_table(&double, &*store).await;
    let altered = json!({
        "Name": "t",
        "Parameters": {"version": "0", "note": "theirs"},
        "StorageDescriptor": {"Columns": [{"Name": "added", "Type": "int"}]},
    });
    double
        .state()
        .own()
        .table("db", "t")
        .unwrap()
        .replace(altered);
    table.parameters.insert("version".into(), "1".into());

    let outcome = store.swap_table(&table, "version", "0").await.unwrap();
    assert!(matches!(outcome, SwapOutcome::Applied), "{outcome:?}");
    let stored = store.get_table("db", "t").await.unwrap().unwrap();
    assert_eq!(stored.parameter("version"), Some("1"));
    assert_eq!(stored.parameter("note"), Some("theirs"));
    assert_eq!(stored.storage.columns[0].name, "added");
}

#[tokio::test]
async fn a_writer_that_slips_in_before_the_update_wins() {
    let (double, store) = start();
    let table = add_table(&double, &*store).await;
    let race = Fault::Race(|catalog| {
        let theirs = json!({"Name": "t", "Parameters": {"version": "theirs"}});
        catalog.table("db", "t").unwrap().replace(theirs);
    });
    double.fail("UpdateTable", 1, race);

    let outcome = store.swap_table(&table, "version", "0").await.unwrap();
    assert!(matches!(outcome, SwapOutcome::Conflict), "{outcome:?}");
    let stored = store.get_table("db", "t").await.unwrap().unwrap();
    assert_eq!(stored.parameter("version"), Some("theirs"));
}

#[tokio::test]
async fn an_update_with_no_clear_answer_is_unknown_and_not_repeated() {
    for fault in [
        Fault::LostAnswer,
        Fault::Exception(500, "InternalFailure", ""),
        Fault::Exception(400, "OperationTimeoutException", ""),
        Fault::Answer(502, "<html>Bad gateway</html>"),
    ] {
        let (double, store) = start();
        let table = add_table(&double, &*store).await;
        double.fail("UpdateTable", 1, fault);
        let outcome = store.swap_table(&table, "version", "0").await.unwrap();
        let SwapOutcome::Unknown(error) = outcome else {
            panic!("{outcome:?}");
        };
        assert_error(&error, Unavailable, &["may or may not"]);
        assert_eq!(double.bodies("UpdateTable").len(), 1);
    }
}

#[tokio::test]
async fn a_throttled_update_is_sent_again() {
    let (double, store) = start();
    let table = add_table(&double, &*store).await;
    double.fail("UpdateTable", 2, THROTTLING);
    let outcome = store.swap_table(&table, "version", "0").await.unwrap();
    assert!(matches!(outcome, SwapOutcome::Applied), "{outcome:?}");
}

#[tokio::test]
async fn a_record_with_no_version_is_not_updated() {
    let (double, store) = start();
    let table = add_table(&double, &*store).await;
    double.state().own().table("db", "t").unwrap().record["VersionId"].take();
    let error = store.swap_table(&table, "version", "0").await.unwrap_err();
    assert_error(&error, Unsupported, &["VersionId"]);
    assert!(double.bodies("UpdateTable").is_empty());
}

#[tokio::test]
async fn partitions_survive_a_lost_answer_but_not_a_refused_item() {
    let (double, store) = start();
    let table = add_table(&double, &*store).await;
    let mut partition = PartitionRecord::default();
    partition.values = vec!["1".into()];
    let partitions = [partition];

    let refused = r#"{"Errors": [{"PartitionValues": ["1"],
        "ErrorDetail": {"ErrorCode": "ResourceNumberLimitExceededException"}}]}"#;
    double.fail("BatchCreatePartition", 1, Fault::Answer(200, refused));
    let error = store.add_partitions(&table, &partitions).await.unwrap_err();
    assert_error(&error, LimitExceeded, &[r#"["1"]"#]);

    double.fail("BatchCreatePartition", 1, Fault::LostAnswer);
    store.add_partitions(&table, &partitions).await.unwrap();
    assert_eq!(store.list_partitions(&table).await.unwrap(), [["1"]]);
}
