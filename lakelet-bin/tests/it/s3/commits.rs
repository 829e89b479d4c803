//! Stores that lack S3's way of creating a file only if it is absent.

use super::double::LIKE_OSS;
use super::lake_on_s3;

#[tokio::test]
async fn a_store_that_ignores_the_condition_gets_no_commit() {
    let (lake, _s3) = lake_on_s3().await;
    for (format, fixture) in [("delta", "delta/history"), ("paimon", "paimon/keys")] {
        lake.copy_fixture(fixture, &format!("s3/lake/{format}"));
        let before = lake.files("s3");
        let error = lake
            .error(&format!(
                "CREATE EXTERNAL TABLE {format}_t WITH (format = '{format}', location = 's3://lake/{format}', writable = true);
                 INSERT INTO {format}_t SELECT * FROM {format}_t"
            ))
            .await;
        assert!(
            error.contains("does not honour create-if-absent"),
            "{error}"
        );
        assert_eq!(lake.files("s3"), before);
    }
}

#[tokio::test]
async fn oss_is_asked_in_its_own_way_and_its_scheme_is_kept() {
    let (lake, s3) = lake_on_s3().await;
    lake.write(&format!("s3/{LIKE_OSS}/_"), "");
    for format in ["delta", "paimon", "iceberg"] {
        let location = format!("oss://{LIKE_OSS}/{format}");
        lake.rows(&format!(
            "CREATE TABLE t WITH (format = '{format}', location = '{location}') AS SELECT 1 AS id"
        ))
        .await;
        let files = lake.rows("SELECT file_path FROM `t$data_files`").await;
        assert!(files[0].starts_with(&location), "{files:?}");
        lake.rows("DROP TABLE t").await;
    }
    let mut commits = s3.requests();
    commits.retain(|it| {
        it.method == "PUT"
            && (it.path.ends_with("1.json") && it.path.contains("_delta_log")
                || it.path.ends_with("snapshot-1"))
    });
    assert_eq!(commits.len(), 2);
    assert!(
        commits
            .iter()
            .all(|it| it.headers.contains_key("x-oss-forbid-overwrite"))
    );
}
