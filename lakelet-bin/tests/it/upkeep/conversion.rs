//! CONVERT of the tables that Hive and Spark wrote.

use super::all_rows;
use crate::lake::Lake;

#[tokio::test(flavor = "multi_thread")]
async fn times_that_only_hives_readers_restore_are_refused() {
    for format in ["iceberg", "delta"] {
        let lake = Lake::new();
        lake.rows(
            "SET TIME ZONE = 'Asia/Tokyo';
             CREATE TABLE t WITH (location = '${SCRATCH}/t') AS SELECT TIMESTAMP '2026-01-01 10:00:00' AS at",
        )
        .await;
        let error = lake
            .error(&format!("ALTER TABLE t CONVERT TO {format}"))
            .await;
        assert!(error.contains("moved by a time zone"), "{error}");
        assert_eq!(all_rows(&lake).await, ["2026-01-01T10:00:00"]);
        assert_eq!(lake.files("t").len(), 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_footers_bounds_let_scans_skip_files() {
    for format in ["iceberg", "delta"] {
        let lake = Lake::new();
        lake.rows(&format!(
            "CREATE TABLE t (id INT, name STRING, x DOUBLE); INSERT INTO t VALUES (1, 'a', 1); INSERT INTO t VALUES (2, 'b', 2);
             ALTER TABLE t CONVERT TO {format}"
        ))
        .await;
        let log = lake.engine.storage().record_requests();
        assert_eq!(
            lake.rows("SELECT count(*) FROM t WHERE id > 2 OR name = 'd' OR x IS NULL")
                .await,
            ["0"]
        );
        assert!(
            log.take()
                .iter()
                .all(|request| !request.path.ends_with(".parquet")),
            "{format}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn names_in_another_case_are_mapped_or_refused() {
    let lake = Lake::new();
    lake.rows(
        "COPY (SELECT 1::INT AS \"userId\") TO '${SCRATCH}/t/file.parquet';
         CREATE EXTERNAL TABLE t (userid BIGINT) STORED AS PARQUET LOCATION '${SCRATCH}/t'",
    )
    .await;
    assert!(
        lake.error("ALTER TABLE t CONVERT TO DELTA")
            .await
            .contains("the file spells `userid` as `userId`")
    );
    lake.rows("ALTER TABLE t CONVERT TO ICEBERG").await;
    let metadata = std::fs::read_to_string(&lake.files("t/_iceberg")[0]).unwrap();
    assert!(
        metadata.contains(r#"[\"userid\",\"userId\"]"#),
        "{metadata}"
    );
    assert_eq!(all_rows(&lake).await, ["1"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn files_of_no_partition_keep_a_table_from_becoming_delta() {
    let lake = Lake::new();
    lake.rows(
        "CREATE TABLE t PARTITIONED BY (p) WITH (location = '${SCRATCH}/t') AS SELECT value AS id, value AS p FROM range(2);
         ALTER TABLE t DROP PARTITION (p = 1)",
    )
    .await;
    assert!(
        lake.error("ALTER TABLE t CONVERT TO DELTA")
            .await
            .contains("a VACUUM would delete it")
    );
    lake.rows(&format!(
        "ALTER TABLE t CONVERT TO ICEBERG; {}",
        super::FORCED
    ))
    .await;
    assert_eq!(
        (all_rows(&lake).await.len(), lake.files("t/p=1").len()),
        (1, 1)
    );
}
