//! A file that is replaced between its listing and its reading is not taken for the listed one.

use super::lake_on_s3;
use crate::lake::files_under;

const CHANGED: &str = "it has changed since it was listed";

#[tokio::test(flavor = "multi_thread")]
async fn no_reader_reads_another_version_of_an_object() {
    for format in ["text", "csv", "json", "parquet", "avro"] {
        // The same length, a greater one and a smaller one.
        for newer in ["(300), (400)", "(1000), (2000), (3000)", "(1)"] {
            let (lake, s3) = lake_on_s3().await;
            lake.rows(&format!(
                "CREATE TABLE t (n INT) WITH (format = '{format}', location = 's3://lake/t');
                 CREATE TABLE newer (n INT) WITH (format = '{format}', location = 's3://lake/newer');
                 INSERT INTO t VALUES (100), (200); INSERT INTO newer VALUES {newer}"
            ))
            .await;
            let [target, source] = ["s3/lake/t", "s3/lake/newer"]
                .map(|folder| files_under(&lake.path(folder)).remove(0));
            s3.fail(move |request, _| {
                if target.ends_with(&request.path) {
                    std::fs::write(&target, std::fs::read(&source).unwrap()).unwrap();
                }
                None
            });
            let error = lake.error("SELECT sum(n) FROM t").await;
            assert!(error.contains(CHANGED), "{format} {newer}: {error}");
            s3.fail(|_, _| None);
            let expected = lake.rows("SELECT sum(n) FROM newer").await;
            assert_eq!(lake.rows("SELECT sum(n) FROM t").await, expected);
        }
    }
}

#[tokio::test]
async fn nor_of_a_file_on_local_disk() {
    for format in ["text", "parquet"] {
        let (lake, _s3) = lake_on_s3().await;
        lake.rows(&format!(
            "CREATE TABLE t WITH (format = '{format}', location = '${{SCRATCH}}/t') AS SELECT 1 AS n;
             CREATE TABLE newer WITH (format = '{format}', location = '${{SCRATCH}}/newer') AS SELECT 2 AS n"
        ))
        .await;
        let rows = lake.session.execute("SELECT sum(n) FROM t").await.unwrap();
        let query = rows.unwrap().into_dataframe();
        let context = query.task_ctx().into();
        let plan = query.create_physical_plan().await.unwrap();
        std::fs::rename(&lake.files("newer")[0], &lake.files("t")[0]).unwrap();
        let error = datafusion::physical_plan::collect(plan, context)
            .await
            .unwrap_err();
        assert!(error.to_string().contains(CHANGED), "{format}: {error}");
    }
}
