//! DELETE, UPDATE and MERGE: the files that they read and replace, and other writers' tables.

use std::collections::BTreeSet;

use crate::lake::Lake;
use crate::slt::MODES;

/// A table of four files, whose ids start at 0, 10, 20 and 30. The last is alone in its partition.
async fn four_files(options: &str) -> Lake {
    let lake = Lake::new();
    let create =
        format!("CREATE TABLE t (id BIGINT, n INT, p INT) PARTITIONED BY (p) WITH ({options})");
    lake.rows(&create).await;
    for (first, p) in [(0, 0), (10, 0), (20, 0), (30, 1)] {
        lake.rows(&format!(
            "INSERT INTO t SELECT {first} + value, 0, {p} FROM range(10)"
        ))
        .await;
    }
    lake
}

async fn data_files(lake: &Lake) -> BTreeSet<String> {
    let paths = lake.rows("SELECT file_path FROM `t$data_files`").await;
    paths
        .iter()
        .map(|path| path.rsplit('/').next().unwrap().to_owned())
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn only_files_that_may_match_are_read() {
    let merge = "MERGE INTO t USING (VALUES (11), (13)) AS s (id) ON t.id = s.id
                 WHEN MATCHED THEN UPDATE SET n = 1 WHEN NOT MATCHED THEN INSERT (id) VALUES (s.id)";
    for (mode, options) in MODES {
        for (statement, read, most_replaced, totals) in [
            ("DELETE FROM t WHERE p = 1", 0, 1, "30 0"),
            ("DELETE FROM t WHERE id >= 20", 0, 2, "20 0"),
            ("DELETE FROM t WHERE id > 35", 1, 1, "36 0"),
            ("TRUNCATE t", 0, 4, "0 NULL"),
            ("UPDATE t SET n = 1 WHERE id = 11", 1, 1, "40 1"),
            (
                "UPDATE t SET n = 1 WHERE id % 20 = 1 AND p = 0",
                3,
                2,
                "40 2",
            ),
            (merge, 1, 1, "40 2"),
        ] {
            let lake = four_files(options).await;
            let before = data_files(&lake).await;
            let log = lake.engine.storage().record_requests();
            lake.rows(statement).await;
            let requests = log.take();
            let was_read = |file: &&String| requests.iter().any(|it| it.path.ends_with(*file));
            assert_eq!(
                before.iter().filter(was_read).count(),
                read,
                "{mode}: {statement}"
            );
            let replaced = before.difference(&data_files(&lake).await).count();
            assert!(replaced <= most_replaced, "{mode}: {statement}: {replaced}");
            assert_eq!(
                lake.rows("SELECT count(*), sum(n) FROM t").await,
                [totals],
                "{mode}"
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_merges_into_itself_in_less_memory_than_it_takes() {
    for (mode, options) in MODES {
        let lake = Lake::with_config("[engine]\nmemory_limit = '16MiB'\nthreads = 2");
        let totals = lake.rows(&format!(
            "CREATE TABLE t WITH ({options}) AS
               SELECT value AS id, 0 AS n, repeat(value::STRING, 30) AS text FROM range(100000);
             MERGE INTO t USING t AS s ON t.id = s.id WHEN MATCHED THEN UPDATE SET n = s.n + 1, text = s.text;
             SELECT count(DISTINCT id), sum(n) FROM t"
        )).await;
        assert_eq!(totals, ["100000 100000"], "{mode}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn other_writers_deletes_stay_in_force() {
    for (fixture, format, kept, gone) in [
        ("delta/deletion_vectors", "delta", "[2, 5, 7]", 3),
        ("paimon/deletion_vectors", "paimon", "[1, 4, 5]", 3),
    ] {
        let lake = Lake::new();
        lake.copy_fixture(fixture, "t");
        let ids = lake.rows(&format!(
            "CREATE EXTERNAL TABLE t WITH (format = '{format}', location = '${{SCRATCH}}/t', writable = true);
             DELETE FROM t WHERE id = {gone};
             SELECT array_agg(id ORDER BY id)[1:3] FROM t"
        )).await;
        assert_eq!(ids, [kept], "{fixture}");
    }
}
