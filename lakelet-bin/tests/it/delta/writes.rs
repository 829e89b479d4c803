//! Writes to other engines' tables, with the features that those have.

use serde_json::json;

use super::*;

#[tokio::test]
async fn tables_with_features_take_appends_overwrites_and_checkpoints() {
    for fixture in [
        "deletion_vectors",
        "mapped_by_id",
        "mapped_by_name",
        "v2_checkpoint",
        "widened",
        "partition_types",
        "types",
    ] {
        let lake = lake_with(fixture).await;
        let rows = async || {
            let mut rows = lake.rows("SELECT * FROM t").await;
            rows.sort();
            rows
        };
        let before = rows().await;
        // Ten versions, so that one has a checkpoint.
        for _ in 0..10 {
            lake.rows("INSERT OVERWRITE t SELECT * FROM t").await;
        }
        let notices = lake.session.take_notices();
        assert!(
            notices.iter().all(|line| !line.contains("checkpoint")),
            "{notices:?}"
        );
        remove_commits_before(&lake, 10);
        assert_eq!(rows().await, before, "{fixture}");
        lake.rows("INSERT INTO t SELECT * FROM t").await;
        assert_eq!(rows().await.len(), 2 * before.len(), "{fixture}");
    }
}

async fn lake_with_new_table() -> Lake {
    let lake = Lake::new();
    lake.rows("CREATE TABLE t (id INT) WITH (format = 'delta', location = '${SCRATCH}/t')")
        .await;
    lake
}

#[tokio::test]
async fn only_an_insert_that_does_not_read_its_table_is_a_blind_append() {
    let lake = lake_with_new_table().await;
    let statements = [
        ("INSERT INTO t VALUES (1)", true),
        ("INSERT INTO t SELECT id + 1 FROM t", false),
        ("INSERT INTO t SELECT * FROM t VERSION AS OF 1", true),
        ("INSERT OVERWRITE t VALUES (1)", false),
    ];
    for (version, (sql, is_blind)) in (1..).zip(statements) {
        lake.rows(sql).await;
        let info = action(&lake, version, "commitInfo");
        assert_eq!(info["commitInfo"]["isBlindAppend"], is_blind, "{sql}");
    }
}

#[tokio::test]
async fn writer_features_that_cannot_be_honoured_are_refused_by_name() {
    let lake = lake_with_new_table().await;
    let mut metadata = action(&lake, 0, "metaData");
    metadata["metaData"]["configuration"]["delta.constraints.odd"] = "no_such(id)".into();
    let features = json!({"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["domainMetadata", "future"]});
    for (action, named) in [
        (metadata, "no_such"),
        (json!({"protocol": features}), "not supported: `future`"),
    ] {
        write_commit(&lake, 1, &[action]);
        let error = lake.error("INSERT INTO t VALUES (1)").await;
        assert!(error.contains(named), "{error}");
    }
}

#[tokio::test]
async fn an_in_commit_timestamp_follows_the_last_one() {
    let lake = lake_with_new_table().await;
    let mut metadata = action(&lake, 0, "metaData");
    metadata["metaData"]["configuration"] = json!({"delta.enableInCommitTimestamps": "true"});
    let features = json!({"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["inCommitTimestamp"]});
    let future = 4_000_000_000_000_i64;
    write_commit(
        &lake,
        0,
        &[
            json!({"commitInfo": {"inCommitTimestamp": future}}),
            json!({"protocol": features}),
            metadata,
        ],
    );
    lake.rows("INSERT INTO t VALUES (1)").await;
    assert_eq!(
        actions(&lake, 1)[0]["commitInfo"]["inCommitTimestamp"],
        future + 1
    );
}

#[tokio::test]
async fn a_second_list_of_the_files_is_never_left_stale() {
    for (key, value) in [
        ("delta.compatibility.symlinkFormatManifest.enabled", "true"),
        ("delta.universalFormat.enabledFormats", "hudi"),
    ] {
        let lake = lake_with_new_table().await;
        edit(&lake, 0, "metaData", |metadata| {
            metadata["configuration"][key] = value.into();
        });
        let error = lake.error("INSERT INTO t VALUES (1)").await;
        assert!(error.contains(key), "{error}");
    }
}

#[tokio::test]
async fn a_file_has_the_bounds_of_all_of_its_columns_or_of_none() {
    let lake = Lake::new();
    lake.rows(
        "CREATE TABLE t (b BOOLEAN, x DOUBLE, d DECIMAL(20, 0), s STRUCT<n: INT>, unset INT)
           WITH (format = 'delta', location = '${SCRATCH}/t');
         INSERT INTO t (b, x, d) VALUES (true, 1.5, 12345678901234567), (false, NULL, 1);
         INSERT INTO t (x) VALUES (1.5), ('NaN'::DOUBLE);
         INSERT INTO t (x) VALUES ('Infinity'::DOUBLE);
         INSERT INTO t (d) VALUES (99999999999999999999)",
    )
    .await;
    let statistics = |version| -> Value {
        let text = action(&lake, version, "add")["add"]["stats"].take();
        text.as_str().unwrap().parse().unwrap()
    };
    let least = json!({"b": false, "x": 1.5, "d": 1, "s": {}});
    let greatest = json!({"b": true, "x": 1.5, "d": 12_345_678_901_234_700_i64, "s": {}});
    assert_eq!(statistics(1)["minValues"], least);
    assert_eq!(statistics(1)["maxValues"], greatest);
    for version in 2..=4 {
        let keys = Vec::from_iter(statistics(version).as_object().unwrap().keys().cloned());
        assert_eq!(keys.len(), 2, "{keys:?}");
        assert!(statistics(version)["nullCount"]["b"].is_number());
    }
}
