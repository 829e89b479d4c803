//! What SQL alone cannot show of Paimon tables: requests, and files that change or are damaged.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use lakelet_core::storage::{RequestKind, RequestLog};

use crate::lake::{FIXTURES, Lake, requested};

const READERS: [&str; 2] = ["shared", "library"];

/// Registers a copy of a fixture, in a folder of the table's name.
async fn register(lake: &Lake, table: &str, fixture: &str) {
    lake.copy_fixture(&format!("paimon/{fixture}"), table);
    let options = format!("format = 'paimon', location = '${{SCRATCH}}/{table}'");
    lake.rows(&format!("CREATE EXTERNAL TABLE {table} WITH ({options})"))
        .await;
}

async fn lake_with(fixture: &str, reader: &str) -> Lake {
    let lake = Lake::new();
    lake.rows(&format!("SET lakelet.scan.reader = '{reader}'"))
        .await;
    register(&lake, "t", fixture).await;
    lake
}

fn files_read(log: &RequestLog, part_of_name: &str) -> BTreeSet<String> {
    let paths = requested(log, RequestKind::Get).into_iter();
    paths.filter(|path| path.contains(part_of_name)).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn both_readers_agree_on_every_fixture() {
    for fixture in Path::new(FIXTURES).join("paimon").read_dir().unwrap() {
        let fixture = fixture.unwrap().file_name().into_string().unwrap();
        let lake = lake_with(&fixture, "shared").await;
        for query in [
            "SELECT * FROM t",
            "SELECT count(*) FROM t",
            "SELECT id FROM t WHERE id < 3",
        ] {
            let mut answers = Vec::new();
            for reader in READERS {
                let script = format!("SET lakelet.scan.reader = '{reader}'; {query}");
                let mut answer = lake.run(&script).await.map_err(|error| error.to_string());
                answer.iter_mut().flatten().for_each(|rows| rows.sort());
                answers.push(answer);
            }
            assert_eq!(answers[0], answers[1], "{fixture}: {query}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_library_reader_is_paimon_datafusion() {
    for reader in READERS {
        let plan = lake_with("keys", reader)
            .await
            .rows("EXPLAIN SELECT * FROM t")
            .await;
        assert_eq!(
            plan.concat().contains("PaimonTableScan"),
            reader == "library"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_second_query_reads_only_data() {
    for reader in READERS {
        for fixture in [
            "keys",
            "orc",
            "deletion_vectors",
            "evolved_append",
            "fallback",
        ] {
            let lake = lake_with(fixture, reader).await;
            let log = lake.engine.storage().record_requests();
            let query = "SELECT * FROM t ORDER BY 1, 2";
            let rows = lake.rows(query).await;
            let first = requested(&log, RequestKind::Get);
            assert_eq!(lake.rows(query).await, rows);
            let second = requested(&log, RequestKind::Get);

            assert!(
                second.iter().all(|path| path.contains("/data-")),
                "{second:?}"
            );
            // The footer's reads are the ones that it saves.
            for file in first.iter().filter(|path| path.contains("/data-")) {
                let reads = |log: &[String]| log.iter().filter(|path| *path == file).count();
                assert!(
                    reads(&second) < reads(&first),
                    "{reader} {fixture}: {second:?}"
                );
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_commit_is_seen_at_once() {
    for reader in READERS {
        let lake = lake_with("keys", reader).await;
        let (snapshot, aside) = (lake.path("t/snapshot/snapshot-3"), lake.path("aside"));
        fs::rename(&snapshot, &aside).unwrap();
        lake.write("t/snapshot/LATEST", "2");
        assert_eq!(lake.rows("SELECT v FROM t WHERE id = 1").await, ["middle"]);

        // Writers update the hint last, and may fail to.
        fs::rename(&aside, &snapshot).unwrap();
        let log = lake.engine.storage().record_requests();
        assert_eq!(lake.rows("SELECT v FROM t WHERE id = 1").await, ["new"]);
        // The new snapshot's two lists, and its one new manifest.
        assert_eq!(files_read(&log, "/manifest/").len(), 3);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_made_anew_is_not_taken_for_the_old_one() {
    for reader in READERS {
        let lake = lake_with("sequence_field", reader).await;
        let query = "SELECT * FROM t WHERE id = 1";
        assert_eq!(lake.rows(query).await, ["1 newer 2"]);
        // Both have a schema-0 and end at snapshot-2.
        fs::remove_dir_all(lake.path("t")).unwrap();
        lake.copy_fixture("paimon/aggregation", "t");
        assert_eq!(lake.rows(query).await, ["1 15 7 a,b x"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn filters_skip_files_unless_pruning_is_off() {
    // The fixture, the filter, and how many data files may hold its rows, of how many.
    let cases = [
        ("pruning", "p = 'b'", 2, 6),
        ("pruning", "n > 1000", 1, 6),
        ("pruning", "p = 'a' AND s >= 'z'", 1, 6),
        ("python_keys", "day > DATE '2000-01-01'", 1, 3),
        ("python_keys", "id = 1", 2, 3),
        ("keys", "id = 2", 2, 3),
    ];
    for reader in READERS {
        for (fixture, filter, matching, all) in cases {
            for (pruning, expected) in [(true, matching), (false, all)] {
                let lake = lake_with(fixture, reader).await;
                let log = lake.engine.storage().record_requests();
                let setting = format!("SET lakelet.scan.pruning = {pruning}");
                lake.rows(&format!("{setting}; SELECT * FROM t WHERE {filter}"))
                    .await;
                let files = files_read(&log, "/data-");
                assert_eq!(files.len(), expected, "{reader}, {setting}: {filter}");
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_partition_filter_skips_manifests() {
    let lake = lake_with("python_keys", "shared").await;
    let log = lake.engine.storage().record_requests();
    lake.rows("SELECT * FROM t WHERE day = DATE '2026-01-02'")
        .await;
    let files = files_read(&log, "/manifest/").into_iter();
    assert_eq!(files.filter(|path| !path.contains("-list-")).count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_time_picks_the_last_commit_by_then() {
    let lake = lake_with("keys", "shared").await;
    let times = "SELECT CAST(CAST(commit_time AS DECIMAL(20, 3)) * 1000 AS BIGINT) FROM `t$snapshots` ORDER BY snapshot_id";
    let times = lake.rows(times).await;
    let second: i64 = times[1].parse().unwrap();
    let query = "SELECT v FROM t WHERE id = 1";
    for (millis, value) in [
        (second - 1, "old"),
        (second, "middle"),
        (second + 1, "middle"),
    ] {
        let time = &lake
            .rows(&format!("SELECT to_timestamp_millis({millis})"))
            .await[0];
        for script in [
            format!("SELECT v FROM t TIMESTAMP AS OF '{time}' WHERE id = 1"),
            format!("SET paimon.scan.timestamp-millis = {millis}; {query}"),
            format!("SET paimon.scan.timestamp = '{time}'; {query}"),
        ] {
            assert_eq!(lake.rows(&script).await, [value], "{script}");
            lake.rows("SET paimon.scan.timestamp-millis = null; SET paimon.scan.timestamp = null")
                .await;
        }
    }
}

/// What can become of a file. `None` is its loss.
fn damaged_forms(name: &str, file: &[u8]) -> Vec<Option<Vec<u8>>> {
    let cut = |length: usize| Some(file[..length].to_vec());
    let mut forms = vec![
        None,
        cut(0),
        cut(file.len() / 2),
        Some(vec![0xAB; file.len()]),
    ];
    // An index manifest may be empty, and no other file gives its size.
    if file.starts_with(b"Obj") && !name.contains("index-manifest") {
        // Cut at the end of its header, which ends as each block does, it is still valid Avro.
        let marker = &file[file.len() - 16..];
        let header = file.windows(16).position(|bytes| bytes == marker).unwrap() + 16;
        forms.extend((header < file.len()).then(|| cut(header)));
    }
    forms
}

async fn every_damaged_file_is_named(fixture: &str, kinds: &[&str]) {
    for reader in READERS {
        let lake = Lake::new();
        let log = lake.engine.storage().record_requests();
        register(&lake, "intact", fixture).await;
        lake.rows(&format!(
            "SET lakelet.scan.reader = '{reader}'; SELECT * FROM intact"
        ))
        .await;
        let files = files_read(&log, "/intact/");
        let files = files
            .iter()
            .map(|path| path.split_once("/intact/").unwrap().1);
        let files: Vec<_> = files.filter(|file| !file.ends_with("LATEST")).collect();
        for kind in kinds {
            assert!(
                files.iter().any(|file| file.contains(kind)),
                "no {kind} in {files:?}"
            );
        }

        for (number, file) in files.iter().enumerate() {
            let intact = fs::read(lake.path(&format!("intact/{file}"))).unwrap();
            for (form, damaged) in damaged_forms(file, &intact).into_iter().enumerate() {
                let table = format!("t_{number}_{form}");
                register(&lake, &table, fixture).await;
                let path = format!("{table}/{file}");
                match damaged {
                    Some(bytes) => lake.write(&path, bytes),
                    None => fs::remove_file(lake.path(&path)).unwrap(),
                }
                let outcome = lake.run(&format!("SELECT * FROM {table}")).await;
                let error = outcome.expect_err(&format!("{reader}: {path}")).to_string();
                assert!(
                    error.starts_with(&format!("cannot read table local.default.{table}"))
                        && error.contains(&path),
                    "{reader}: {path}: {error}"
                );
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn damage_to_a_table_that_is_merged() {
    let kinds = ["schema-", "snapshot-", "manifest-list-", ".parquet"];
    every_damaged_file_is_named("python_keys", &kinds).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn damage_to_a_table_with_deletion_vectors() {
    every_damaged_file_is_named("deletion_vectors", &["index-manifest-", "index/index-"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn damage_to_orc_and_avro_tables() {
    every_damaged_file_is_named("orc", &[".orc"]).await;
    every_damaged_file_is_named("avro", &[".avro"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lost_old_schema_is_named() {
    for reader in READERS {
        let lake = lake_with("evolved", reader).await;
        fs::remove_file(lake.path("t/schema/schema-0")).unwrap();
        let error = lake.error("SELECT * FROM t").await;
        assert!(
            error.contains("table local.default.t") && error.contains("t/schema/schema-0"),
            "{error}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_hint_changes_nothing() {
    for hint in ["", "1", "soon", "-5"] {
        let lake = lake_with("keys", "shared").await;
        lake.write("t/snapshot/LATEST", hint);
        assert_eq!(lake.rows("SELECT v FROM t WHERE id = 1").await, ["new"]);
    }
}
