//! A Hive commit gives all of its rows or none, whatever becomes of its writer.

use std::fs::File;
use std::time::{Duration, SystemTime};

use futures::future::join_all;

use crate::lake::Lake;
use crate::s3::double::{Fault, S3};
use crate::s3::lake_on_s3;

const IDS: &str = "SELECT id FROM t ORDER BY id";

fn table_at(location: &str) -> String {
    format!(
        "CREATE TABLE t (id INT) PARTITIONED BY (p INT) STORED AS TEXTFILE LOCATION '{location}'"
    )
}

async fn lake_with_rows() -> (Lake, S3) {
    let (lake, s3) = lake_on_s3().await;
    lake.rows(&table_at("s3://lake/t")).await;
    lake.rows("INSERT INTO t VALUES (1, 1), (2, 2)").await;
    s3.requests();
    (lake, s3)
}

/// What an engine that knows no journal reads.
fn stored_ids(lake: &Lake, folder: &str) -> Vec<String> {
    let files = lake.files(folder).into_iter();
    let data = files.filter(|file| !file.contains("_lakelet"));
    let mut ids =
        Vec::from_iter(data.map(|file| std::fs::read_to_string(file).unwrap().trim().to_owned()));
    ids.sort();
    ids
}

/// To the table's folder, a writer that the store stops serving is one that was killed.
#[tokio::test(flavor = "multi_thread")]
async fn a_writer_that_is_cut_off_leaves_all_rows_or_none_and_the_next_one_tidies_up() {
    let before = vec!["1", "2"];
    for (statement, after) in [
        (
            "INSERT INTO t VALUES (3, 2), (4, 3)",
            vec!["1", "2", "3", "4"],
        ),
        (
            "INSERT OVERWRITE t VALUES (3, 2), (4, 3)",
            vec!["1", "3", "4"],
        ),
        (
            "INSERT OVERWRITE t PARTITION (p = 2) SELECT 0 WHERE false",
            vec!["1"],
        ),
    ] {
        let mut outcomes = Vec::new();
        for allowed in 0.. {
            let (lake, s3) = lake_with_rows().await;
            let changes = std::sync::atomic::AtomicUsize::new(0);
            s3.fail(move |request, _| {
                let is_change = !matches!(request.method.as_str(), "GET" | "HEAD");
                let is_late = is_change
                    && changes.fetch_add(1, std::sync::atomic::Ordering::Relaxed) >= allowed;
                is_late.then_some(Fault::Refuse(403, "AccessDenied"))
            });
            let is_acknowledged = lake.run(statement).await.is_ok();
            s3.fail(|_, _| None);
            let mut ids = lake.rows(IDS).await;
            assert!(
                ids == after || (ids == before && !is_acknowledged),
                "{statement} {allowed} {ids:?}"
            );
            outcomes.push(ids == after);

            lake.rows("INSERT INTO t VALUES (9, 1)").await;
            ids.push("9".into());
            assert_eq!(lake.rows(IDS).await, ids, "{statement} {allowed}");
            assert_eq!(stored_ids(&lake, "s3/lake/t"), ids, "{statement} {allowed}");
            assert_eq!(lake.files("s3/lake/t/_lakelet"), [""; 0]);
            if is_acknowledged {
                break;
            }
        }
        assert!(outcomes.len() > 2 && outcomes.is_sorted(), "{outcomes:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_role_that_may_not_delete_can_append_but_not_overwrite() {
    let (lake, s3) = lake_with_rows().await;
    s3.fail(|request, _| {
        let deletes = request.method == "DELETE" || request.query.contains_key("delete");
        deletes.then_some(Fault::Refuse(403, "AccessDenied"))
    });
    let error = lake.error("INSERT OVERWRITE t VALUES (3, 1)").await;
    assert!(error.contains("must be able to delete files"), "{error}");
    assert_eq!(stored_ids(&lake, "s3/lake/t"), ["1", "2"]);

    lake.rows("INSERT INTO t VALUES (3, 1), (4, 2); INSERT INTO t VALUES (5, 1), (6, 3)")
        .await;
    assert_eq!(lake.rows(IDS).await, ["1", "2", "3", "4", "5", "6"]);
}

#[tokio::test]
async fn a_writer_without_a_lock_is_taken_for_dead_only_after_minutes() {
    const UNFINISHED: &str = "p=1/data_00000000-0000-4000-8000-000000000000.txt";
    let lake = Lake::new();
    lake.rows(&table_at("${SCRATCH}/t")).await;
    lake.write(&format!("t/{UNFINISHED}"), "7\n");
    lake.write(&format!("elsewhere/{UNFINISHED}"), "8\n");
    let intent = format!(
        r#"{{"overwrites": false, "added": ["./{UNFINISHED}", "./../elsewhere/{UNFINISHED}"]}}"#
    );
    lake.write("t/_lakelet/other.pending", intent);

    lake.rows("MSCK REPAIR TABLE t; INSERT OVERWRITE t VALUES (1, 1)")
        .await;
    assert_eq!(lake.rows(IDS).await, ["1"]);
    assert_eq!(stored_ids(&lake, "t"), ["1", "7"]);

    let entry = File::open(lake.path("t/_lakelet/other.pending")).unwrap();
    entry
        .set_modified(SystemTime::now() - Duration::from_secs(600))
        .unwrap();
    lake.rows("INSERT INTO t VALUES (2, 1)").await;
    assert_eq!(stored_ids(&lake, "t"), ["1", "2"]);
    assert_eq!(stored_ids(&lake, "elsewhere"), ["8"]);
    assert!(!lake.path("t/_lakelet").exists());
}

/// Each catalog has a lock of its own, so as in Glue only the journal keeps these writers apart.
#[tokio::test(flavor = "multi_thread")]
async fn overwrites_that_share_no_lock_each_count_once() {
    let (first, s3) = lake_on_s3().await;
    let table = "CREATE TABLE t (n INT) STORED AS TEXTFILE LOCATION 's3://lake/t'";
    first
        .rows(&format!("{table}; INSERT INTO t VALUES (0)"))
        .await;
    let lakes = Vec::from_iter((0..4).map(|_| Lake::new()));
    let writers = lakes.iter().map(async |lake| {
        lake.rows(&crate::s3::secret("main", &s3, "")).await;
        lake.rows(table).await;
        let mut landed = 0;
        for _ in 0..5 {
            let outcome = lake.run("INSERT OVERWRITE t SELECT n + 1 FROM t").await;
            landed += usize::from(outcome.is_ok());
        }
        landed
    });
    let landed: usize = join_all(writers).await.into_iter().sum();
    assert!(landed > 0);
    assert_eq!(first.rows("SELECT n FROM t").await, [landed.to_string()]);
}
