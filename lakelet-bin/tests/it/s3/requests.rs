//! How few requests a query makes.

use super::{TABLES, lake_on_s3};
use crate::lake::Lake;

const FILES: usize = 300;

/// A table `t` of small Parquet files, each with the ids 0 to 49.
async fn small_files(lake: &Lake) {
    lake.rows(
        "COPY (SELECT value AS id FROM range(50)) TO 's3://lake/t/0.parquet';
         CREATE EXTERNAL TABLE t (id BIGINT) LOCATION 's3://lake/t'",
    )
    .await;
    let file = std::fs::read(lake.path("s3/lake/t/0.parquet")).unwrap();
    (1..FILES).for_each(|n| lake.write(&format!("s3/lake/t/{n}.parquet"), &file));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_small_file_takes_one_request() {
    let (lake, s3) = lake_on_s3().await;
    small_files(&lake).await;
    // The first query also fetches a sample of footers for the planner, and the second finds its
    // bytes in memory.
    for expected in [FILES + 16, 0] {
        s3.requests();
        let rows = lake
            .rows("SELECT count(*), sum(id) FROM t WHERE id > 47")
            .await;
        assert_eq!(rows, [format!("{} {}", 2 * FILES, 97 * FILES)]);
        let reads = s3.requests().into_iter().filter(|it| !it.is_listing());
        assert_eq!(reads.count(), expected);
    }
    lake.rows("SELECT * FROM t WHERE id > 50").await;
    assert!(s3.requests().iter().all(|it| it.is_listing()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_small_limit_opens_few_files_on_any_number_of_threads() {
    let (lake, s3) = lake_on_s3().await;
    small_files(&lake).await;
    for threads in [1, 2, 64] {
        s3.requests();
        let query = format!(
            "SET datafusion.execution.target_partitions = {threads}; SELECT * FROM t LIMIT 10"
        );
        assert_eq!(lake.rows(&query).await.len(), 10);
        let reads = s3.requests().into_iter().filter(|it| !it.is_listing());
        assert!(reads.count() <= 32);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_joins_itself_while_both_sides_read_ahead() {
    let (lake, _s3) = lake_on_s3().await;
    small_files(&lake).await;
    let query = "SELECT count(*) FROM t JOIN (SELECT DISTINCT id FROM t WHERE id < 2) u USING (id)";
    assert_eq!(lake.rows(query).await, [(2 * FILES).to_string()]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_file_is_read_in_ranges_that_are_merged() {
    let (lake, s3) = lake_on_s3().await;
    lake.rows(
        "COPY (SELECT value AS a, -value AS b, md5(CAST(value AS STRING)) AS c FROM range(80000) ORDER BY 1)
         TO 's3://lake/t/f.parquet' OPTIONS (max_row_group_size 20000, compression uncompressed);
         CREATE EXTERNAL TABLE t (a BIGINT, b BIGINT, c STRING) LOCATION 's3://lake/t';
         SET datafusion.optimizer.repartition_file_min_size = 1",
    )
    .await;
    s3.requests();
    assert_eq!(
        lake.rows("SELECT count(*), sum(a + b) FROM t").await,
        ["80000 0"]
    );
    let mut reads = s3.requests();
    reads.retain(|it| !it.is_listing());
    // The footer, and both columns of each row group together.
    assert_eq!(reads.len(), 1 + 4, "{reads:?}");
    assert!(reads.iter().all(|it| it.headers.contains_key("range")));
}

#[tokio::test(flavor = "multi_thread")]
async fn no_data_file_is_asked_for_its_size() {
    let (lake, s3) = lake_on_s3().await;
    for (fixture, options) in TABLES {
        lake.copy_fixture(fixture, &format!("s3/lake/{fixture}"));
        let options = options.replace("{}", &format!("s3://lake/{fixture}"));
        lake.rows(&format!(
            "CREATE EXTERNAL TABLE t {options}; SELECT * FROM t; DROP TABLE t"
        ))
        .await;
        let mut heads = s3.requests();
        heads.retain(|it| it.method == "HEAD");
        heads.retain(|it| !it.path.ends_with(".json") && !it.path.contains("/_sidecars/"));
        assert!(heads.is_empty(), "{heads:?}");
    }
}

#[tokio::test]
async fn explain_analyze_shows_what_was_skipped_and_fetched() {
    let (lake, s3) = lake_on_s3().await;
    for file in ["p=1/a", "p=1/b", "p=2/a", "p=3/a"] {
        lake.write(&format!("s3/lake/t/{file}"), "1234\n");
    }
    lake.rows(
        "CREATE EXTERNAL TABLE t (n INT) PARTITIONED BY (p INT) STORED AS TEXTFILE LOCATION 's3://lake/t';
         MSCK REPAIR TABLE t",
    )
    .await;
    s3.requests();
    let plan = lake
        .rows("EXPLAIN ANALYZE SELECT n FROM t WHERE p = 1")
        .await
        .concat();
    // One partition and its two files, the journal, and three logs of other formats.
    assert_eq!(s3.requests().len(), 7);
    for figure in [
        "partitions_kept=1,",
        "partitions_skipped=2,",
        "files_kept=2,",
        "requests=7,",
        "bytes_fetched=10,",
    ] {
        assert!(
            plan.replace(']', ",").contains(figure),
            "no {figure} in {plan}"
        );
    }
}
