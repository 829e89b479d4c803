//! Another writer acts while a statement runs.

use std::sync::{Arc, Mutex};

use futures::future::join_all;

use super::FORMATS;
use crate::lake::Lake;
use crate::s3::{lake_on_s3, numbers_at};
use crate::slt::MODES;

/// A lake with the rows (1, 1) and (2, 2) in `t`, and the number 9 in `slow`. The rival's script runs
/// when a query comes to read that.
async fn lake_with_rival(table: &str, rival: &'static str) -> Arc<Lake> {
    let (lake, s3) = lake_on_s3().await;
    lake.write("s3/lake/slow/file", "9\n");
    numbers_at(&lake, "slow", "s3://lake/slow").await;
    lake.rows(&format!(
        "CREATE TABLE t {table}; INSERT INTO t VALUES (1, 1), (2, 2)"
    ))
    .await;
    let (lake, runtime) = (Arc::new(lake), tokio::runtime::Handle::current());
    let (theirs, script) = (Arc::downgrade(&lake), Mutex::new(Some(rival)));
    s3.fail(move |request, _| {
        if let Some(script) = script
            .lock()
            .unwrap()
            .take_if(|_| request.path.ends_with("/file"))
        {
            runtime.block_on(theirs.upgrade().unwrap().rows(script));
        }
        None
    });
    lake
}

fn partitioned(format: &str) -> String {
    format!("(id INT, p INT) PARTITIONED BY (p) WITH (format = '{format}')")
}

const IDS: &str = "SELECT id FROM t ORDER BY id";
const OVERWRITE: &str = "INSERT OVERWRITE t PARTITION (p = 1) SELECT n FROM slow";

#[tokio::test(flavor = "multi_thread")]
async fn an_append_follows_any_other_write() {
    for format in FORMATS {
        let lake = lake_with_rival(&partitioned(format), "INSERT OVERWRITE t VALUES (5, 1)").await;
        lake.rows("INSERT INTO t SELECT n, 1 FROM slow").await;
        assert_eq!(lake.rows(IDS).await, ["2", "5", "9"], "{format}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_overwrite_follows_a_write_to_another_partition() {
    for format in FORMATS {
        let lake = lake_with_rival(&partitioned(format), "INSERT INTO t VALUES (5, 2)").await;
        lake.rows(OVERWRITE).await;
        assert_eq!(lake.rows(IDS).await, ["2", "5", "9"], "{format}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_overwrite_never_takes_out_rows_that_arrived_while_it_ran() {
    for format in FORMATS {
        let lake = lake_with_rival(&partitioned(format), "INSERT INTO t VALUES (5, 1)").await;
        let error = lake.error(OVERWRITE).await;
        assert!(
            error.contains("another writer changed the rows to be replaced"),
            "{error}"
        );
        assert_eq!(lake.rows(IDS).await, ["1", "2", "5"], "{format}");
        let data_files = lake
            .files("home/warehouse")
            .into_iter()
            .filter(|it| it.contains("/data_"));
        assert_eq!(data_files.count(), 3, "{format}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn two_overwrites_of_a_hive_partition_leave_the_rows_of_one() {
    let rival = "INSERT OVERWRITE t VALUES (5, 1), (6, 3)";
    for (overwrite, ids) in [
        (OVERWRITE, ["2", "5", "6"]),
        (
            "INSERT OVERWRITE t PARTITION (p = 3) SELECT n FROM slow",
            ["2", "5", "6"],
        ),
        (
            "INSERT OVERWRITE t SELECT n, p FROM slow, t WHERE p = 1",
            ["2", "5", "6"],
        ),
        // It read nothing that the rival wrote, so it comes after it.
        ("INSERT OVERWRITE t SELECT n, 3 FROM slow", ["2", "5", "9"]),
    ] {
        let lake = lake_with_rival(&partitioned("parquet"), rival).await;
        let has_landed = lake.run(overwrite).await.is_ok();
        assert_eq!(has_landed, ids.contains(&"9"), "{overwrite}");
        assert_eq!(lake.rows(IDS).await, ids, "{overwrite}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn of_two_overwrites_of_an_empty_partition_only_one_lands() {
    for format in ["iceberg", "delta", "paimon"] {
        let lake = lake_with_rival(&partitioned(format), "INSERT OVERWRITE t VALUES (5, 3)").await;
        lake.error("INSERT OVERWRITE t SELECT n, 3 FROM slow").await;
        assert_eq!(lake.rows(IDS).await, ["1", "2", "5"], "{format}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_never_go_into_a_table_that_has_taken_the_place_of_theirs() {
    for (format, rival) in [
        (
            "parquet",
            "DROP TABLE t; CREATE TABLE t (id INT, p STRING) PARTITIONED BY (p)",
        ),
        (
            "iceberg",
            "DROP TABLE t; CREATE TABLE t (id INT, p INT) PARTITIONED BY (p) WITH (format = 'iceberg')",
        ),
        (
            "delta",
            "DROP TABLE t; CREATE TABLE t (id INT, p INT) PARTITIONED BY (p) WITH (format = 'delta')",
        ),
        (
            "paimon",
            "DROP TABLE t; CREATE TABLE t (id INT, p INT) PARTITIONED BY (p) WITH (format = 'paimon')",
        ),
    ] {
        let lake = lake_with_rival(&partitioned(format), rival).await;
        let error = lake.error("INSERT INTO t SELECT n, 1 FROM slow").await;
        assert!(error.contains("another writer"), "{error}");
        assert_eq!(lake.rows("SELECT count(*) FROM t").await, ["0"], "{format}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_insert_fails_only_if_a_rival_changes_the_rows_that_it_read() {
    const NEXT: &str = "INSERT INTO t SELECT max(id) + min(n), 1 FROM t, slow WHERE p = 1";
    for format in FORMATS {
        for (rival, has_landed, ids) in [
            ("INSERT INTO t VALUES (5, 1)", false, &["1", "2", "5"][..]),
            ("INSERT OVERWRITE t VALUES (5, 1)", false, &["2", "5"]),
            ("INSERT INTO t VALUES (5, 2)", true, &["1", "2", "5", "10"]),
        ] {
            let lake = lake_with_rival(&partitioned(format), rival).await;
            if has_landed {
                lake.rows(NEXT).await;
            } else {
                let error = lake.error(NEXT).await;
                assert!(
                    error.contains("changed the rows that the query read"),
                    "{error}"
                );
            }
            assert_eq!(lake.rows(IDS).await, ids, "{format}: {rival}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_overwrite_fails_if_a_rival_changes_another_partition_that_it_read() {
    for format in FORMATS {
        let lake = lake_with_rival(&partitioned(format), "INSERT INTO t VALUES (5, 2)").await;
        lake.error("INSERT OVERWRITE t PARTITION (p = 1) SELECT id + n FROM t, slow WHERE p = 2")
            .await;
        assert_eq!(lake.rows(IDS).await, ["1", "2", "5"], "{format}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn under_a_library_s_reader_any_commit_conflicts_with_a_read() {
    let lake = lake_with_rival(&partitioned("iceberg"), "INSERT INTO t VALUES (5, 2)").await;
    lake.rows("SET lakelet.scan.reader = 'library'").await;
    let error = lake
        .error("INSERT INTO t SELECT id + n, p FROM t, slow WHERE p = 1")
        .await;
    assert!(
        error.contains("changed the rows that the query read"),
        "{error}"
    );
}

const KEYED: &str = "(id INT PRIMARY KEY, p INT) WITH (format = 'paimon')";

#[tokio::test(flavor = "multi_thread")]
async fn the_upsert_that_commits_last_wins_every_key() {
    let lake = lake_with_rival(KEYED, "INSERT INTO t VALUES (3, 5), (2, 5), (1, 5)").await;
    lake.rows("INSERT INTO t SELECT value, n FROM slow, range(1, 3) ORDER BY 1")
        .await;
    for reader in ["shared", "library"] {
        let query = format!("SET lakelet.scan.reader = '{reader}'; SELECT * FROM t ORDER BY id");
        assert_eq!(lake.rows(&query).await, ["1 9", "2 9", "3 5"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_upsert_that_reads_its_table_loses_no_other_update() {
    let lake = lake_with_rival(KEYED, "INSERT INTO t VALUES (1, 100)").await;
    let error = lake.error("INSERT INTO t SELECT id, p + n FROM t, slow");
    let error = error.await;
    assert!(error.contains("another writer changed the rows"), "{error}");
    assert_eq!(lake.rows("SELECT p FROM t ORDER BY id").await, ["100", "2"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn dynamic_buckets_take_one_writer_at_a_time() {
    let table = "(id INT PRIMARY KEY, p INT) WITH (format = 'paimon', bucket = -1)";
    let lake = lake_with_rival(table, "INSERT INTO t VALUES (9, 0)").await;
    assert!(
        lake.error("INSERT INTO t SELECT n, 1 FROM slow")
            .await
            .contains("dynamic buckets")
    );
    assert_eq!(lake.rows(IDS).await, ["1", "2", "9"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_create_that_loses_its_name_leaves_the_winners_table_whole() {
    let rival = "CREATE TABLE u AS SELECT 5 AS n";
    let lake = lake_with_rival(&partitioned("parquet"), rival).await;
    assert!(
        lake.error("CREATE TABLE u AS SELECT n FROM slow")
            .await
            .contains("it already exists")
    );
    assert_eq!(lake.rows("SELECT * FROM u").await, ["5"]);
    assert_eq!(lake.files("home/warehouse/default/u").len(), 1);
}

/// Two catalogs take two locks, so only the creation of the next file keeps these writers apart.
#[tokio::test(flavor = "multi_thread")]
async fn writers_that_share_no_lock_each_get_a_version_of_their_own() {
    for format in ["delta", "paimon"] {
        let lakes = Vec::from_iter((0..4).map(|_| Lake::new()));
        let table = format!(
            "WITH (format = '{format}', location = '{}')",
            lakes[0].path("t").display()
        );
        lakes[0]
            .rows(&format!("CREATE TABLE t (id INT) {table}"))
            .await;
        let writers = lakes.iter().enumerate().map(async |(writer, lake)| {
            lake.rows(&format!("CREATE EXTERNAL TABLE IF NOT EXISTS t {table}"))
                .await;
            for number in 0..4 {
                lake.rows(&format!("INSERT INTO t VALUES ({})", writer * 4 + number))
                    .await;
            }
        });
        join_all(writers).await;
        assert_eq!(
            lakes[0]
                .rows("SELECT count(*), count(DISTINCT id) FROM t")
                .await,
            ["16 16"]
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_of_rows_runs_again_after_a_rival() {
    for (mode, options) in MODES {
        for (rival, ids) in [
            ("UPDATE t SET id = id + 2 WHERE p = 1", &["2", "12"][..]),
            ("DELETE FROM t WHERE id = 1", &["2"]),
            ("INSERT INTO t VALUES (5, 1)", &["2", "10", "14"]),
            ("ALTER TABLE t ADD COLUMN n INT", &["2", "10"]),
        ] {
            let lake = lake_with_rival(&format!("(id INT, p INT) WITH ({options})"), rival).await;
            lake.rows("UPDATE t SET id = id + slow.n FROM slow WHERE p = 1")
                .await;
            assert_eq!(lake.rows(IDS).await, ids, "{mode}: {rival}");
        }
    }
}
