//! What OPTIMIZE makes of a table's files.

use super::{FORCED, all_rows, counts};
use crate::lake::Lake;
use crate::slt::MODES;

#[tokio::test(flavor = "multi_thread")]
async fn other_writers_tables_keep_their_rows() {
    let delta = [
        "deletion_vectors",
        "history",
        "mapped_by_id",
        "mapped_by_name",
        "partition_texts",
        "partition_types",
        "pruning",
        "stray_field_ids",
        "types",
        "v2_checkpoint",
        "widened",
    ];
    let paimon = [
        "aggregation",
        "avro",
        "deletion_vectors",
        "evolved",
        "evolved_append",
        "first_row",
        "history",
        "keys",
        "partial_update",
        "pruning",
        "pruning_keys",
        "python_keys",
        "sequence_field",
        "time_partitions",
    ];
    let mut failures = Vec::new();
    let mut rewritten = 0;
    for (format, fixture) in delta
        .map(|it| ("delta", it))
        .into_iter()
        .chain(paimon.map(|it| ("paimon", it)))
    {
        let lake = Lake::new();
        lake.copy_fixture(&format!("{format}/{fixture}"), "t");
        lake.rows(&format!("CREATE EXTERNAL TABLE t WITH (format = '{format}', location = '${{SCRATCH}}/t', writable = true)")).await;
        let before = all_rows(&lake).await;
        match lake.run("OPTIMIZE t").await {
            Ok(rows) => {
                rewritten += usize::from(rows.unwrap()[0][1] != "0");
                assert_eq!(
                    lake.rows("OPTIMIZE t DRY RUN").await,
                    ["t 0 0 0 NULL NULL"],
                    "{fixture}"
                );
            }
            Err(error)
                if error
                    .to_string()
                    .contains("`changelog-producer` = 'lookup'") => {}
            Err(error) => failures.push(format!("{fixture}: {error}")),
        }
        lake.rows(FORCED).await;
        assert_eq!(all_rows(&lake).await, before, "{fixture}");
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(rewritten > 15, "{rewritten}");
}

#[tokio::test(flavor = "multi_thread")]
async fn it_reports_the_files_that_it_swaps() {
    const SIZES: &str = "SELECT count(*), sum(file_size) FROM `t$data_files`";
    for (mode, options) in MODES {
        let lake = Lake::new();
        lake.rows(&format!("CREATE TABLE t WITH ({options}) AS SELECT 1 AS id; INSERT INTO t VALUES (2); INSERT INTO t VALUES (3)")).await;
        let before = counts(&lake, SIZES).await;
        assert_eq!(
            counts(&lake, "OPTIMIZE t DRY RUN").await[1..],
            before,
            "{mode}"
        );
        let reported = counts(&lake, "OPTIMIZE t").await;
        assert_eq!(
            reported,
            [vec![1], before, counts(&lake, SIZES).await].concat(),
            "{mode}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_z_order_lets_filters_on_either_column_skip_files_and_needs_little_memory() {
    for format in ["iceberg", "delta", "paimon"] {
        let lake = Lake::with_config("[engine]\nmemory_limit = '32MiB'\nthreads = 2");
        lake.rows(&format!(
            "CREATE TABLE t WITH (format = '{format}') AS
             SELECT value % 400 AS x, 'https://example.com/page/' || (1000 + value * 7919 % 397) AS y, repeat(md5(value::STRING), 8) AS filler
             FROM range(160000);
             SET lakelet.write.target_file_size = '100KiB';
             OPTIMIZE t ZORDER BY (x, y)"
        ))
        .await;
        let files = counts(&lake, "SELECT count(*) FROM `t$data_files`").await[0] as usize;
        assert!(files > 10, "{format}: {files}");
        for filter in ["x = 77", "y = 'https://example.com/page/1300'"] {
            let log = lake.engine.storage().record_requests();
            lake.rows(&format!("SELECT max(filler) FROM t WHERE {filter}"))
                .await;
            let mut read = Vec::from_iter(
                log.take()
                    .into_iter()
                    .map(|it| it.path)
                    .filter(|it| it.contains("/data_")),
            );
            read.sort();
            read.dedup();
            assert!(
                read.len() <= files * 2 / 3,
                "{format}, {filter}: {} of {files}",
                read.len()
            );
        }
        assert_eq!(
            lake.rows("SELECT count(DISTINCT left(filler, 16)) FROM t")
                .await,
            ["160000"]
        );
        assert_eq!(counts(&lake, "OPTIMIZE t").await[0], 0, "{format}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_it_has_finished_stays_when_it_fails() {
    for format in ["iceberg", "delta", "paimon"] {
        let lake = Lake::new();
        lake.rows(&format!("CREATE TABLE t (id INT, p INT) PARTITIONED BY (p) WITH (format = '{format}', location = '${{SCRATCH}}/t')")).await;
        lake.rows(&"INSERT INTO t VALUES (1, 1), (2, 2);".repeat(16))
            .await;
        let damaged = lake
            .files("t")
            .into_iter()
            .find(|file| file.contains("p=2/"))
            .unwrap();
        let size = std::fs::read(&damaged).unwrap().len();
        std::fs::write(damaged, vec![0; size]).unwrap();

        let error = lake
            .error(&format!(
                "SET lakelet.write.target_file_size = '{}'; OPTIMIZE t",
                4 * size
            ))
            .await;
        assert!(
            error.contains("it stopped after 1 partition, whose new files stay"),
            "{error}"
        );
        assert_eq!(
            lake.rows("SELECT data_file_count FROM `t$partitions` ORDER BY partition")
                .await,
            ["1", "16"]
        );
        assert_eq!(lake.rows("SELECT sum(id) FROM t WHERE p = 1").await, ["16"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn commits_keep_manifests_few_and_a_compaction_joins_the_rest() {
    const MANIFESTS: &str = "SELECT count(*) FROM `t$manifests`";
    for options in [
        "format = 'iceberg', 'format-version' = '3', 'commit.manifest.min-count-to-merge' = '30'",
        "format = 'paimon'",
    ] {
        let lake = Lake::new();
        lake.rows(&format!(
            "CREATE TABLE t (id INT, p STRING) PARTITIONED BY (p) WITH ({options})"
        ))
        .await;
        for id in 0..45 {
            lake.rows(&format!(
                "INSERT INTO t VALUES ({id}, nullif('{id}', '7')); DELETE FROM t WHERE p = '3'"
            ))
            .await;
        }
        assert!(
            (10..20).contains(&counts(&lake, MANIFESTS).await[0]),
            "{options}"
        );
        assert_eq!(counts(&lake, "OPTIMIZE t").await, [0; 5]);
        assert_eq!(counts(&lake, MANIFESTS).await, [1], "{options}");
        let version = lake.latest_version().await;
        lake.rows("OPTIMIZE t").await;
        assert_eq!(lake.latest_version().await, version);
        for (filter, sum) in [
            ("true", "987"),
            ("p = '9'", "9"),
            ("p = '0'", "0"),
            ("p IS NULL", "7"),
        ] {
            assert_eq!(
                lake.rows(&format!("SELECT sum(id) FROM t WHERE {filter}"))
                    .await,
                [sum],
                "{options}"
            );
        }
    }
}
