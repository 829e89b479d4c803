//! Writes to other engines' tables, with the features that those have.

use serde_json::json;

use super::protocol::alter;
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
            notices.iter().all(|it| it.contains("inserted")),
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
async fn writer_features_that_cannot_be_honoured_are_refused_by_name() {
    let lake = lake_with_new_table().await;
    let refuses = async |feature: &str| {
        let error = lake.error("INSERT INTO t VALUES (1)").await;
        assert!(
            error.contains(&format!("not supported: `{feature}`")),
            "{error}"
        );
        std::fs::remove_file(commit(&lake, 1)).unwrap();
    };
    for (key, feature) in [
        ("delta.invariants", "invariants"),
        ("delta.generationExpression", "generatedColumns"),
        ("delta.identity.start", "identityColumns"),
    ] {
        alter(&lake, 1, |fields| fields[0]["metadata"][key] = "1".into());
        refuses(feature).await;
    }
    let mut metadata = action(&lake, 0, "metaData");
    metadata["metaData"]["configuration"]["delta.constraints.positive"] = "id > 0".into();
    write_commit(&lake, 1, &[metadata]);
    refuses("checkConstraints").await;

    let features = json!({"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["domainMetadata", "rowTracking"]});
    write_commit(&lake, 1, &[json!({"protocol": features})]);
    refuses("rowTracking").await;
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
