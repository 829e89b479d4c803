//! What the shared scan saves, shown by counting requests, bytes and spills.

use datafusion::parquet::file::metadata::{ParquetMetaDataReader, ParquetMetaDataWriter};
use datafusion::parquet::file::statistics::Statistics;
use lakelet_core::storage::RequestKind;

use crate::lake::{Lake, listed_partitions, requested};

/// Ids 0 to 9,999 in order, in ten partitions of one file, with row groups of 250 and pages of 50.
async fn ten_partitions() -> Lake {
    let lake = Lake::new();
    for part in 0..10 {
        lake.rows(&format!(
            "COPY (SELECT value AS id, md5(CAST(value AS STRING)) AS padding FROM range({part}000, {part}000 + 1000) ORDER BY 1)
             TO '${{SCRATCH}}/t/p={part}/f.parquet'
             OPTIONS (max_row_group_size 250, data_page_row_count_limit 50, write_batch_size 50, dictionary_enabled false)"
        ))
        .await;
    }
    lake.rows(
        "CREATE EXTERNAL TABLE t (id BIGINT, padding STRING) PARTITIONED BY (p INT) LOCATION '${SCRATCH}/t';
         MSCK REPAIR TABLE t",
    )
    .await;
    lake
}

#[tokio::test]
async fn a_filter_on_the_partition_lists_one_folder() {
    let lake = ten_partitions().await;
    let log = lake.engine.storage().record_requests();
    assert_eq!(
        lake.rows("SELECT min(id) FROM t WHERE p + 1 = 4").await,
        ["3000"]
    );
    let listed = listed_partitions(&log);
    assert!(
        matches!(listed.as_slice(), [folder] if folder.ends_with("/t/p=3")),
        "{listed:?}"
    );
}

#[tokio::test]
async fn footers_answer_a_count_and_are_read_once() {
    let lake = ten_partitions().await;
    let log = lake.engine.storage().record_requests();
    for footers in [10, 0] {
        assert_eq!(lake.rows("SELECT count(*) FROM t").await, ["10000"]);
        assert_eq!(requested(&log, RequestKind::Get).len(), footers);
    }
}

#[tokio::test]
async fn a_replaced_file_is_seen_at_once() {
    let lake = ten_partitions().await;
    assert_eq!(
        lake.rows("SELECT count(*) FROM t WHERE p = 0").await,
        ["1000"]
    );
    lake.rows("COPY (SELECT 7 AS id) TO '${SCRATCH}/t/p=0/f.parquet'")
        .await;
    assert_eq!(lake.rows("SELECT * FROM t WHERE p = 0").await, ["7 NULL 0"]);
}

#[tokio::test]
async fn columns_row_groups_and_pages_are_skipped() {
    let lake = ten_partitions().await;
    let bytes = async |query| lake.metric(query, "bytes_scanned").await;
    let whole_file = bytes("SELECT * FROM t WHERE p = 2").await;
    assert!(bytes("SELECT id FROM t WHERE p = 2").await < whole_file / 4);
    // One page of twenty, and the page index.
    assert!(bytes("SELECT * FROM t WHERE p = 2 AND id = 2345").await < whole_file / 5);
}

#[tokio::test]
async fn like_skips_by_its_prefix_and_hinders_no_other_filter() {
    let lake = ten_partitions().await;
    let bytes = async |query| lake.metric(query, "bytes_scanned").await;
    assert_eq!(bytes("SELECT * FROM t WHERE padding LIKE 'x_y%'").await, 0);
    assert_eq!(
        bytes("SELECT * FROM t WHERE id < 0 AND padding NOT LIKE 'a%'").await,
        0
    );
}

#[tokio::test]
async fn a_join_skips_the_partitions_that_its_other_side_lacks() {
    let lake = ten_partitions().await;
    lake.rows(
        "COPY (SELECT 4 AS p) TO '${SCRATCH}/wanted/f.parquet';
         CREATE EXTERNAL TABLE wanted (p INT) LOCATION '${SCRATCH}/wanted';
         SELECT count(*) FROM t",
    )
    .await;
    let log = lake.engine.storage().record_requests();
    assert_eq!(
        lake.rows("SELECT min(id) FROM t JOIN wanted USING (p)")
            .await,
        ["4000"]
    );
    let mut read = requested(&log, RequestKind::Get);
    read.retain(|path| path.contains("/t/"));
    assert!(
        !read.is_empty() && read.iter().all(|path| path.contains("/p=4/")),
        "{read:?}"
    );
}

#[tokio::test]
async fn a_large_file_is_read_in_pieces() {
    let lake = ten_partitions().await;
    lake.write("text/f", "12345678\n".repeat(1000));
    lake.rows(
        "CREATE EXTERNAL TABLE text (n INT) STORED AS TEXTFILE LOCATION '${SCRATCH}/text';
         SET datafusion.execution.target_partitions = 2;
         SET datafusion.optimizer.repartition_file_min_size = 1000",
    )
    .await;
    for query in ["SELECT * FROM t WHERE p = 1", "SELECT * FROM text"] {
        assert_eq!(lake.metric(query, "files_opened").await, 8, "{query}");
        assert_eq!(lake.rows(query).await.len(), 1000, "{query}");
    }
}

#[tokio::test]
async fn a_line_past_the_limit_is_refused() {
    let lake = Lake::new();
    lake.write("t/f", vec![b'x'; 66 << 20]);
    let error = lake.error("CREATE EXTERNAL TABLE t (s STRING) STORED AS TEXTFILE LOCATION '${SCRATCH}/t'; SELECT * FROM t").await;
    assert!(
        error.contains("${SCRATCH}/t/f") && error.contains("longer than 64 MiB"),
        "{error}"
    );
}

#[tokio::test]
async fn statistics_that_old_writers_got_wrong_skip_nothing() {
    let lake = Lake::new();
    lake.rows(
        "COPY (SELECT * FROM (VALUES ('a', 1), ('é', NULL)) AS v (s, n)) TO '${SCRATCH}/t/f.parquet'
         OPTIONS (statistics_enabled chunk);
         CREATE EXTERNAL TABLE t (s STRING, n BIGINT) LOCATION '${SCRATCH}/t'",
    )
    .await;

    // The last footer counts. This one has bounds by signed bytes, and no count of NULLs.
    let file = std::fs::File::options()
        .read(true)
        .append(true)
        .open(lake.path("t/f.parquet"))
        .unwrap();
    let mut footer = ParquetMetaDataReader::new()
        .parse_and_finish(&file)
        .unwrap()
        .into_builder();
    let mut groups = footer.take_row_groups();
    let statistics = [
        Statistics::byte_array(Some("é".into()), Some("a".into()), None, Some(0), true),
        Statistics::int64(Some(1), Some(1), None, None, false),
    ];
    for (chunk, statistics) in groups[0].columns_mut().iter_mut().zip(statistics) {
        *chunk = chunk
            .clone()
            .into_builder()
            .set_statistics(statistics)
            .build()
            .unwrap();
    }
    ParquetMetaDataWriter::new(&file, &footer.set_row_groups(groups).build())
        .finish()
        .unwrap();

    assert_eq!(lake.rows("SELECT * FROM t WHERE s = 'a'").await, ["a 1"]);
    assert_eq!(
        lake.rows("SELECT * FROM t WHERE n IS NULL").await,
        ["é NULL"]
    );
}
