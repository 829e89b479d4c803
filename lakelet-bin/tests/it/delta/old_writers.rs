//! Logs in which a writer left something out, shown by editing tables that are whole.

use serde_json::json;

use super::*;

async fn lake_with_table(definition: &str, rows: &str) -> Lake {
    let lake = Lake::new();
    lake.rows(&format!(
        "CREATE TABLE t {definition} WITH (format = 'delta', location = '${{SCRATCH}}/t',
           'delta.checkpointInterval' = '3');
         INSERT INTO t VALUES {rows}"
    ))
    .await;
    lake
}

#[tokio::test]
async fn a_protocol_need_not_list_what_the_table_uses() {
    for protocol in [
        json!({"minReaderVersion": 1, "minWriterVersion": 2}),
        json!({"minReaderVersion": 1, "minWriterVersion": 2, "readerFeatures": [], "writerFeatures": []}),
        json!({"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": ["timestampNtz"]}),
    ] {
        let lake = lake_with_table("(at TIMESTAMP)", "('2024-05-06 07:08:09')").await;
        edit(&lake, 0, "protocol", |action| action.clone_from(&protocol));
        assert_eq!(lake.rows("SELECT * FROM t").await, ["2024-05-06T07:08:09"]);
    }
}

#[tokio::test]
async fn the_schema_may_come_with_the_second_commit() {
    let lake = lake_with_table("(id INT)", "(1)").await;
    write_commit(&lake, 2, &[action(&lake, 0, "metaData")]);
    edit(&lake, 0, "metaData", |metadata| {
        let members = metadata.as_object_mut().unwrap();
        members.retain(|key, _| key != "schemaString" && key != "configuration");
    });
    assert_eq!(lake.rows(IDS).await, ["1"]);
    let error = lake.error("SELECT * FROM t VERSION AS OF 0").await;
    assert!(error.contains("it has no schema"), "{error}");

    lake.rows("INSERT INTO t VALUES (2)").await;
    remove_commits_before(&lake, 3);
    assert_eq!(lake.rows(IDS).await, ["1", "2"]);
}

#[tokio::test]
async fn a_partition_without_a_zone_is_in_the_sessions_unless_its_writer_uses_utc() {
    const AT_SEVEN: &str = "SELECT id FROM t WHERE at = '2024-01-01 07:00:00'";
    for (engine, local_time) in [
        ("Apache-Spark/3.1.2", "2024-01-01 07:00:00"),
        ("delta-rs:py-1.6.6", "2023-12-31 23:00:00"),
    ] {
        let definition = "(id INT, at TIMESTAMPTZ) PARTITIONED BY (at)";
        let lake = lake_with_table(definition, "(1, '2000-01-01')").await;
        edit(&lake, 1, "commitInfo", |info| {
            info["engineInfo"] = engine.into()
        });
        edit(&lake, 1, "add", |file| {
            file["partitionValues"]["at"] = local_time.into()
        });
        let in_utc = format!("SELECT id FROM t WHERE at = '{local_time}'");
        assert_eq!(lake.rows(&in_utc).await, ["1"]);

        lake.rows("SET TIME ZONE 'Asia/Shanghai'").await;
        assert_eq!(lake.rows(AT_SEVEN).await, ["1"], "{engine}");
        lake.rows("INSERT OVERWRITE t VALUES (2, '2024-01-01 07:00:00')")
            .await;
        assert_eq!(lake.rows(IDS).await, ["2"], "{engine}");
        assert_eq!(lake.rows(AT_SEVEN).await, ["2"], "{engine}");
    }
}

#[tokio::test]
async fn a_char_partition_is_the_same_without_its_spaces() {
    let lake = lake_with_table("(id INT, c CHAR(5)) PARTITIONED BY (c)", "(1, 'ab')").await;
    edit(&lake, 1, "add", |file| {
        file["partitionValues"]["c"] = "ab".into()
    });
    lake.rows("INSERT OVERWRITE t VALUES (2, 'ab')").await;
    assert_eq!(lake.rows(IDS).await, ["2"]);
}
