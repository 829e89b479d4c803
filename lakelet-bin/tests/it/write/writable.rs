//! A write that another of the table's writers could undo needs `writable = true`.

use serde_json::{Value, json};

use crate::lake::Lake;
use crate::s3::lake_on_s3;

const INSERT: &str = "INSERT INTO t SELECT * FROM t LIMIT 1";
const ACCEPT: &str = "ALTER TABLE t SET TBLPROPERTIES (writable = true)";

async fn assert_refused(lake: &Lake, writer: &str) {
    let error = lake.error(INSERT).await;
    assert!(error.contains(writer), "{error}");
    assert!(error.contains("`writable = true`"), "{error}");
}

fn commit(lake: &Lake, folder: &str, version: u64, info: Value) {
    let file = format!("{folder}/_delta_log/{version:020}.json");
    lake.write(&file, json!({"commitInfo": info}).to_string());
}

#[tokio::test]
async fn delta_on_s3_is_refused_beside_a_writer_that_puts_without_a_condition() {
    for (info, name) in [
        (
            json!({"engineInfo": "Apache-Spark/3.5.1"}),
            "Apache-Spark/3.5.1",
        ),
        (json!({"clusterId": "trino-434-coordinator"}), "Trino"),
        (
            json!({"clientVersion": "delta-rs.0.17.1"}),
            "early delta-rs",
        ),
        (json!({}), "an engine that gives no name"),
    ] {
        let (lake, _s3) = lake_on_s3().await;
        lake.write("s3/like-oss/_", "");
        lake.rows(
            "CREATE TABLE t WITH (format = 'delta', location = 's3://like-oss/t') AS SELECT 1 AS id",
        )
        .await;
        commit(
            &lake,
            "s3/like-oss/t",
            2,
            json!({"engineInfo": "delta-rs:py-1.6.6"}),
        );
        lake.rows(INSERT).await;

        commit(&lake, "s3/like-oss/t", 4, info);
        commit(
            &lake,
            "s3/like-oss/t",
            5,
            json!({"engineInfo": "delta-rs:py-1.6.6"}),
        );
        assert_refused(&lake, name).await;
        lake.rows(&format!("{ACCEPT}; {INSERT}")).await;
        assert_eq!(lake.rows("SELECT count(*) FROM t").await, ["3"]);

        // The setting is the record's, and a commit made under it vouches for nothing.
        let statement = lake.rows("SHOW CREATE TABLE t").await.remove(0);
        lake.rows(&format!(
            "DROP TABLE t; {statement}; {INSERT}; DROP TABLE t"
        ))
        .await;
        lake.rows("CREATE EXTERNAL TABLE t WITH (format = 'delta', location = 's3://like-oss/t')")
            .await;
        assert_refused(&lake, name).await;
    }
}

#[tokio::test]
async fn delta_is_written_beside_spark_off_s3() {
    let lake = Lake::new();
    lake.rows(
        "CREATE TABLE t WITH (format = 'delta', location = '${SCRATCH}/t') AS SELECT 1 AS id",
    )
    .await;
    commit(&lake, "t", 2, json!({"engineInfo": "Apache-Spark/3.5.1"}));
    lake.rows(INSERT).await;
    assert_eq!(lake.rows("SELECT count(*) FROM t").await, ["2"]);
}

#[tokio::test]
async fn paimon_is_refused_beside_a_writer_that_takes_no_lock() {
    for (fixture, name) in [("python_keys", "pypaimon"), ("keys", "Java")] {
        for root in ["s3://like-oss", "${SCRATCH}/s3/like-oss"] {
            let (lake, _s3) = lake_on_s3().await;
            lake.copy_fixture(&format!("paimon/{fixture}"), "s3/like-oss/t");
            let register =
                format!("CREATE EXTERNAL TABLE t WITH (format = 'paimon', location = '{root}/t'");
            lake.rows(&format!(
                "{register}, writable = true); {INSERT}; DROP TABLE t"
            ))
            .await;
            lake.rows(&format!("{register})")).await;
            assert_refused(&lake, name).await;
            lake.rows(&format!("{ACCEPT}; {INSERT}")).await;
        }
    }
}

#[tokio::test]
async fn a_paimon_table_needs_no_setting_until_another_writer_comes() {
    let lake = Lake::new();
    let options = "WITH (format = 'paimon', location = '${SCRATCH}/t')";
    lake.rows(&format!(
        "CREATE TABLE t {options} AS SELECT 1 AS id; DROP TABLE t; CREATE EXTERNAL TABLE t {options}; {INSERT}"
    ))
    .await;
    let text = std::fs::read_to_string(lake.path("t/snapshot/snapshot-2")).unwrap();
    let mut snapshot: Value = text.parse().unwrap();

    // As Lakelet once wrote it.
    snapshot["commitUser"] = "5957a061".into();
    lake.write("t/snapshot/snapshot-2", snapshot.to_string());
    lake.rows("INSERT INTO t SELECT * FROM t WHERE false").await;

    snapshot["writerVersion"] = "python-2.1.0".into();
    lake.write("t/snapshot/snapshot-2", snapshot.to_string());
    assert_refused(&lake, "pypaimon").await;
}

#[tokio::test]
async fn alter_table_sets_the_setting() {
    for format in ["iceberg", "delta", "paimon"] {
        let lake = Lake::new();
        lake.rows(&format!(
            "CREATE TABLE t WITH (format = '{format}') AS SELECT 1 AS id;
             ALTER TABLE t SET TBLPROPERTIES ('writable' = 'false')"
        ))
        .await;
        assert_refused(&lake, "`writable = false`").await;
        lake.rows(&format!("{ACCEPT}; {INSERT}")).await;
        assert_eq!(lake.rows("SELECT count(*) FROM t").await, ["2"]);
    }
    let lake = Lake::new();
    lake.rows("CREATE TABLE t (id INT)").await;
    for (properties, cause) in [
        ("writable = true", "its format has no setting `writable`"),
        ("writable = maybe", "takes true or false"),
        ("writable = true, owner = 'me'", "must be set by itself"),
    ] {
        let statement = format!("ALTER TABLE t SET TBLPROPERTIES ({properties})");
        let error = lake.error(&statement).await;
        assert!(error.contains(cause), "{error}");
    }
}
