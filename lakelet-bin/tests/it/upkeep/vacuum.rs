//! Which files VACUUM takes, and the doubts that stop it.

use std::fs::File;
use std::time::{Duration, SystemTime};

use super::{FORCED, all_rows, counts};
use crate::lake::Lake;

const FORMATS: [&str; 3] = ["iceberg", "delta", "paimon"];

/// With the rows 2 and 3, after a version that had 1.
async fn overwritten(format: &str, options: &str) -> Lake {
    let lake = Lake::new();
    lake.rows(&format!(
        "CREATE TABLE t (id INT, at TIMESTAMP) PARTITIONED BY (at) WITH (format = '{format}', location = '${{SCRATCH}}/t' {options});
         INSERT INTO t VALUES (1, '2026-01-01 10:30:00');
         INSERT OVERWRITE t VALUES (2, '2026-01-01 10:30:00'), (3, NULL)"
    ))
    .await;
    lake
}

fn age(file: &str, days: u64) {
    let then = SystemTime::now() - Duration::from_secs(days * 86_400);
    File::options()
        .append(true)
        .open(file)
        .unwrap()
        .set_modified(then)
        .unwrap();
}

fn edit(file: &str, from: &str, to: &str) {
    let text = std::fs::read_to_string(file).unwrap();
    assert!(text.contains(from), "{text}");
    std::fs::write(file, text.replace(from, to)).unwrap();
}

fn data_files(lake: &Lake) -> Vec<String> {
    lake.files("t")
        .into_iter()
        .filter(|file| file.ends_with(".parquet") && !file.contains("_delta_log"))
        .collect()
}

async fn assert_refused(lake: &Lake, cause: &str) {
    let before = lake.files("t");
    let error = lake.error(FORCED).await;
    assert!(error.contains(cause), "{error}");
    assert_eq!(lake.files("t"), before);
}

#[tokio::test(flavor = "multi_thread")]
async fn old_orphans_and_unfinished_files_go_and_nothing_else() {
    for format in FORMATS {
        let lake = overwritten(format, "").await;
        let live = data_files(&lake)
            .into_iter()
            .find(|file| file.contains("10%3A30"))
            .unwrap();
        let beside = |name: &str| format!("{}/{name}", live.rsplit_once('/').unwrap().0);
        let at_top = |name: &str| lake.path("t").join(name).display().to_string();
        let going = [
            beside("old.parquet"),
            beside(".old.parquet.crc"),
            at_top(".lakelet-killed.tmp"),
        ];
        let staying = [
            beside("_hidden.parquet"),
            at_top("README.md"),
            at_top("export/copy.parquet"),
        ];
        std::fs::create_dir(at_top("export")).unwrap();
        let mut expected = lake.files("t");
        for file in going.iter().chain(&staying) {
            std::fs::write(file, "four").unwrap();
        }
        data_files(&lake)
            .iter()
            .chain(&going)
            .chain(&staying)
            .for_each(|file| age(file, 8));
        std::fs::write(beside("young.parquet"), "four").unwrap();
        expected.extend(staying.into_iter().chain([beside("young.parquet")]));

        assert_eq!(
            counts(&lake, "VACUUM t DRY RUN").await,
            [0, 3, 12],
            "{format}"
        );
        assert_eq!(
            counts(&lake, "VACUUM t RETAIN 9 DAYS").await,
            [0, 0, 0],
            "{format}"
        );
        assert_eq!(counts(&lake, "VACUUM t").await, [0, 3, 12], "{format}");
        let mut left = lake.files("t");
        left.sort();
        expected.sort();
        assert_eq!(left, expected, "{format}");

        lake.rows(FORCED).await;
        assert_eq!(data_files(&lake).len(), 4, "{format}");
        assert_eq!(lake.rows("SELECT sum(id) FROM t").await, ["5"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_missing_file_or_damaged_metadata_stops_it() {
    for format in ["iceberg", "delta"] {
        let lake = overwritten(format, "").await;
        let live = lake
            .rows("SELECT file_path FROM `t$data_files`")
            .await
            .remove(0);
        std::fs::remove_file(lake.with_folders(&live).trim_start_matches("file:")).unwrap();
        assert_refused(&lake, "its latest version needs").await;
    }
    for (format, part) in [
        ("iceberg", "-m0.avro"),
        ("delta", "1.json"),
        ("paimon", "/manifest/manifest-"),
    ] {
        let lake = overwritten(format, "").await;
        lake.files("t")
            .iter()
            .filter(|file| file.contains(part))
            .for_each(|file| std::fs::write(file, "cut").unwrap());
        // Without the first engine's cache.
        let fresh = Lake::with_config(&format!(
            "[catalogs.local]\ntype = 'local'\nuri = '{}'",
            lake.path("home").display()
        ));
        let before = lake.files("t");
        assert!(fresh.error(FORCED).await.contains("cannot vacuum table"));
        assert_eq!(lake.files("t"), before, "{format}");
    }
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn a_live_file_under_another_spelling_stops_it() {
    let lake = Lake::new();
    std::fs::create_dir(lake.path("t")).unwrap();
    std::os::unix::fs::symlink(lake.path("t"), lake.path("alias")).unwrap();
    lake.rows(
        "CREATE TABLE t (id INT) WITH (format = 'iceberg', location = '${SCRATCH}/t', 'write.data.path' = '${SCRATCH}/alias/data');
         INSERT INTO t VALUES (1)",
    )
    .await;
    assert_refused(&lake, "may be another spelling of").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn schemes_of_one_store_are_one_spelling() {
    let (lake, _s3) = crate::s3::lake_on_s3().await;
    lake.rows(
        "CREATE TABLE t (id INT) WITH (format = 'iceberg', location = 's3://lake/t', 'write.data.path' = 's3a://lake/t/data');
         INSERT INTO t VALUES (1); INSERT OVERWRITE t VALUES (2)",
    )
    .await;
    lake.rows(FORCED).await;
    assert_eq!(lake.files("s3/lake/t/data").len(), 1);
    assert_eq!(all_rows(&lake).await, ["2"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_iceberg_table_in_two_catalogs_is_vacuumed_in_neither() {
    let lake = overwritten("iceberg", "").await;
    let latest = lake
        .files("t")
        .into_iter()
        .rfind(|file| file.ends_with(".metadata.json"))
        .unwrap();
    let other = Lake::new();
    other
        .rows(&format!(
            "CREATE EXTERNAL TABLE t WITH (format = 'iceberg', metadata_location = '{latest}')"
        ))
        .await;
    assert!(other.error(FORCED).await.contains("`writable = false`"));
    other
        .rows("ALTER TABLE t SET TBLPROPERTIES (writable = true); INSERT INTO t VALUES (4, NULL)")
        .await;
    assert!(other.error(FORCED).await.contains("it was registered"));
    assert_refused(&lake, "a commit through another catalog").await;

    other
        .rows(&format!(
            "ALTER TABLE t SET TBLPROPERTIES ('gc.enabled' = 'true'); {FORCED}"
        ))
        .await;
    assert_eq!(other.rows("SELECT sum(id) FROM t").await, ["9"]);
    assert_eq!(data_files(&lake).len(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unknown_feature_stops_it() {
    let lake = overwritten("delta", ", 'delta.enableDeletionVectors' = 'true'").await;
    edit(
        &lake.files("t/_delta_log")[0],
        r#""writerFeatures":["#,
        r#""writerFeatures":["ofTheFuture","#,
    );
    assert_refused(&lake, "`ofTheFuture`").await;

    let lake = overwritten("paimon", "").await;
    edit(
        lake.files("t/snapshot").last().unwrap(),
        r#""id":"#,
        r#""futureManifestList": "x", "id":"#,
    );
    assert_refused(&lake, "is of a newer kind").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_delta_log_is_cut_at_a_checkpoint_from_before_its_retention() {
    let create = "CREATE TABLE t (id INT) WITH (format = 'delta', location = '${SCRATCH}/t', 'delta.checkpointInterval' = '3'";
    let oldest = async |lake: &Lake| {
        lake.rows("SELECT min(version), (SELECT count(*) FROM t) FROM `t$history`")
            .await
            .remove(0)
    };
    for (retention, after_commits) in [
        ("", "0 9"),
        (", 'delta.logRetentionDuration' = 'interval 2 weeks'", "3 9"),
    ] {
        let lake = Lake::new();
        lake.rows(&format!(
            "{create}{retention}); {}",
            "INSERT INTO t VALUES (1);".repeat(5)
        ))
        .await;
        lake.files("t/_delta_log")
            .iter()
            .for_each(|file| age(file, 31));
        lake.rows(&"INSERT INTO t VALUES (1);".repeat(4)).await;
        assert_eq!(oldest(&lake).await, after_commits);

        lake.rows("VACUUM t RETAIN 40 DAYS").await;
        assert_eq!(oldest(&lake).await, after_commits);
        lake.rows("VACUUM t").await;
        assert_eq!(oldest(&lake).await, "3 9");
        assert_eq!(
            lake.rows("SELECT sum(id) FROM t VERSION AS OF 5").await,
            ["5"]
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn sidecars_of_a_checkpoint_that_stays_stay() {
    let lake = Lake::new();
    lake.copy_fixture("delta/v2_checkpoint", "t");
    lake.rows("CREATE EXTERNAL TABLE t WITH (format = 'delta', location = '${SCRATCH}/t')")
        .await;
    let before = all_rows(&lake).await;
    lake.files("t").iter().for_each(|file| age(file, 31));
    lake.rows("VACUUM t").await;
    assert_eq!(all_rows(&lake).await, before);
    assert!(!lake.files("t/_delta_log/_sidecars").is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_version_that_was_the_latest_within_the_retention_stays() {
    let lake = overwritten("paimon", ", 'snapshot.num-retained.min' = '1'").await;
    lake.rows("INSERT OVERWRITE t VALUES (4, NULL)").await;
    for file in lake
        .files("t/snapshot")
        .iter()
        .filter(|file| file.ends_with(['1', '2']))
    {
        edit(file, r#""timeMillis": 1"#, r#""timeMillis": "#);
    }
    assert_eq!(
        lake.rows("SHOW TABLES HEALTH").await,
        ["t paimon 2 2 0 3 VACUUM local.default.t"]
    );
    assert_eq!(counts(&lake, "VACUUM t").await[0], 1);
    assert_eq!(
        lake.rows("SELECT sum(id) FROM t VERSION AS OF 2").await,
        ["5"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn health_reads_no_data_file() {
    for format in FORMATS {
        let lake = overwritten(format, "").await;
        lake.rows("INSERT INTO t VALUES (4, NULL), (5, NULL); DELETE FROM t WHERE id = 4")
            .await;
        let log = lake.engine.storage().record_requests();
        assert!(lake.rows("SHOW TABLES HEALTH").await[0].ends_with("OPTIMIZE local.default.t"));
        assert!(
            log.take()
                .iter()
                .all(|request| !request.path.ends_with(".parquet")),
            "{format}"
        );
    }
}
