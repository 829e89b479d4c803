//! What is cached and what is skipped. These tests run on a current-thread runtime.

use lakelet_core::storage::RequestKind::Get;
use serde_json::json;

use super::*;
use crate::lake::requested;

#[tokio::test]
async fn a_second_query_lists_the_log_and_reads_only_data() {
    // With one row group and one column, the rows of a file come in one request.
    for (fixture, data_files) in [
        ("history", 3),
        ("v2_checkpoint", 3),
        ("deletion_vectors", 3),
    ] {
        let lake = lake_with(fixture).await;
        let first = lake.rows(IDS).await;
        let log = lake.engine.storage().record_requests();
        assert_eq!(lake.rows(IDS).await, first);

        let (reads, others): (Vec<_>, Vec<_>) =
            (log.take().into_iter()).partition(|request| request.kind == Get);
        assert!(
            reads.iter().all(|read| read.path.contains("/part-")),
            "{reads:?}"
        );
        assert_eq!(reads.len(), data_files, "{reads:?}");
        assert_eq!(others.len(), 1, "{others:?}");
    }
}

#[tokio::test]
async fn a_new_commit_is_seen_at_once_and_is_all_that_is_fetched() {
    let lake = lake_with("history").await;
    assert_eq!(lake.rows(IDS).await, ["1", "3", "5"]);
    write_commit(&lake, 5, &[action(&lake, 1, "add")]);

    let log = lake.engine.storage().record_requests();
    assert_eq!(lake.rows(IDS).await, ["1", "3", "4", "5"]);
    let mut reads = requested(&log, Get);
    reads.retain(|path| path.contains("_delta_log"));
    assert!(
        matches!(&reads[..], [only] if only.ends_with("05.json")),
        "{reads:?}"
    );
}

#[tokio::test]
async fn a_table_made_anew_at_the_same_version_is_not_taken_for_the_old_one() {
    let lake = lake_with("v2_checkpoint").await;
    assert_eq!(lake.rows(IDS).await, ["1", "2", "3"]);
    assert_eq!(
        lake.rows(&IDS.replace(" t ", " t VERSION AS OF 1 ")).await,
        ["1"]
    );

    std::fs::remove_dir_all(lake.path("t")).unwrap();
    lake.copy_fixture("delta/deletion_vectors", "t");
    assert_eq!(lake.rows(IDS).await, ["2", "3", "5", "7"]);
    assert_eq!(
        lake.rows("SELECT count(*) FROM t VERSION AS OF 1").await,
        ["7"]
    );
}

/// How many data files a query with this filter opens.
async fn files_opened(lake: &Lake, filter: &str) -> usize {
    // A new engine, since a cached footer would rule a file out without a request.
    let fresh = Lake::new();
    let register = REGISTER.replace("${SCRATCH}/t", lake.path("t").to_str().unwrap());
    fresh.rows(&register).await;
    let log = fresh.engine.storage().record_requests();
    fresh.rows(&format!("SELECT * FROM t WHERE {filter}")).await;
    let mut files = requested(&log, Get);
    files.retain(|path| path.contains("/part-"));
    files.dedup();
    files.len()
}

#[tokio::test]
async fn files_are_skipped_by_partition_and_by_statistics() {
    let lake = lake_with("pruning").await;
    for (filter, files) in [
        ("true", 6),
        ("p = 'a'", 2),
        ("k IS NULL", 1),
        ("id = 11", 1),
        ("id IS NULL", 1),
        ("n < 0", 1),
        ("s = 'é'", 1),
        ("d = DATE '2024-02-29'", 1),
        ("ts = '2024-02-29T01:02:03.456789Z'", 1),
    ] {
        assert_eq!(files_opened(&lake, filter).await, files, "{filter}");
    }
}

#[tokio::test]
async fn statistics_count_in_each_of_their_forms() {
    for (fixture, filter) in [
        ("v2_checkpoint", "id = 1"),
        ("mapped_by_name", "id = 2"),
        ("widened", "d > '2021-01-01 00:00:00'"),
        ("widened", "whole < 1"),
    ] {
        let lake = lake_with(fixture).await;
        assert_eq!(files_opened(&lake, filter).await, 1, "{fixture}: {filter}");
    }
}

#[tokio::test]
async fn a_count_without_deletions_opens_no_data_file() {
    let lake = lake_with("history").await;
    let log = lake.engine.storage().record_requests();
    assert_eq!(lake.rows("SELECT count(*) FROM t").await, ["3"]);
    let reads = requested(&log, Get);
    assert!(
        reads.iter().all(|path| path.contains("_delta_log")),
        "{reads:?}"
    );
}

#[tokio::test]
async fn planning_many_files_makes_no_request_for_any_of_them() {
    let lake = lake_with("history").await;
    let absent = (100..5100).map(|id| {
        let stats = json!({"numRecords": 1, "minValues": {"id": id}, "maxValues": {"id": id}});
        json!({"add": {
            "path": format!("absent-{id}"), "partitionValues": {"p": (id % 7).to_string()},
            "size": 1, "modificationTime": 1, "dataChange": true, "stats": stats.to_string(),
        }})
    });
    write_commit(&lake, 5, &Vec::from_iter(absent));
    assert_eq!(lake.rows("SELECT p FROM t WHERE id = 5").await, ["b"]);
    assert_eq!(lake.rows("SELECT id FROM t WHERE p = 'a'").await, ["1"]);
}
