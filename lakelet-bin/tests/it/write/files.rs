//! How rows are spread over files, and what those files say of them.

use datafusion::parquet::basic::Type as PhysicalType;
use datafusion::parquet::file::reader::{FileReader, SerializedFileReader};
use lakelet_core::storage::RequestKind;

use super::FORMATS;
use crate::lake::{Lake, requested};

/// The rows take several times what the writer may hold, so that most are spilled.
#[tokio::test(flavor = "multi_thread")]
async fn a_partition_gets_one_file_whatever_the_threads_and_the_memory() {
    let lake = Lake::with_config("[engine]\nmemory_limit = '8MiB'\nthreads = 4");
    for format in FORMATS {
        lake.rows(&format!(
            "CREATE TABLE {format}_t PARTITIONED BY (p) WITH (format = '{format}') AS
             SELECT value AS id, CASE WHEN value % 2 = 0 THEN -1 ELSE value % 100 END AS p FROM range(150000)"
        ))
        .await;
        let totals = format!(
            "SELECT count(DISTINCT id), count(*) FILTER (WHERE p IN (-1, id % 100)),
               (SELECT count(*) FROM `{format}_t$data_files`) FROM {format}_t"
        );
        assert_eq!(
            lake.rows(&format!(
                "SET datafusion.execution.target_partitions = 1; {totals}"
            ))
            .await,
            ["150000 150000 51"]
        );
        lake.rows("RESET datafusion.execution.target_partitions")
            .await;
    }
}

#[tokio::test]
async fn too_many_partitions_are_refused_before_any_file_is_written() {
    let lake = Lake::new();
    let statement = "CREATE TABLE t PARTITIONED BY (p) AS SELECT 1 AS id, value AS p FROM range(100001) ORDER BY p";
    assert!(
        lake.error(statement)
            .await
            .contains("more than 100000 partitions")
    );
    assert!(!lake.path("home/warehouse/default/t").exists());
}

#[tokio::test]
async fn the_bounds_that_a_commit_records_let_a_scan_skip_files() {
    for format in ["iceberg", "delta", "paimon"] {
        let lake = Lake::new();
        lake.rows(&format!(
            "CREATE TABLE t (id INT, s STRING) WITH (format = '{format}');
             INSERT INTO t VALUES (1, 'a'), (2, 'b'); INSERT INTO t VALUES (3, 'x'), (4, NULL)"
        ))
        .await;
        let log = lake.engine.storage().record_requests();
        for filter in ["id = 3", "s > 'm'", "s IS NULL"] {
            assert_eq!(
                lake.rows(&format!("SELECT count(id) FROM t WHERE {filter}"))
                    .await,
                ["1"]
            );
        }
        let mut files = requested(&log, RequestKind::Get);
        files.retain(|file| file.ends_with(".parquet"));
        files.dedup();
        assert_eq!(files.len(), 1, "{format}: {files:?}");
    }
}

/// Hive 2 reads no other form, and moves it by its own zone only if parquet-mr wrote it.
#[tokio::test]
async fn a_hive_timestamp_is_int96_and_keeps_its_wall_clock() {
    let lake = Lake::new();
    let script = "SET TIME ZONE '+08:00'; CREATE TABLE t (at TIMESTAMP);
                  INSERT INTO t SELECT '2026-01-01 09:36:00'::TIMESTAMPTZ; SELECT * FROM t";
    assert_eq!(lake.rows(script).await, ["2026-01-01T09:36:00"]);
    let file = std::fs::File::open(&lake.files("home/warehouse")[0]).unwrap();
    let reader = SerializedFileReader::new(file).unwrap();
    let footer = reader.metadata().file_metadata();
    assert_eq!(
        footer.schema_descr().column(0).physical_type(),
        PhysicalType::INT96
    );
    assert!(!footer.created_by().unwrap().contains("parquet-mr"));
}
