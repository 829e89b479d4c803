//! Caching and skipping, shown by the requests that a query makes.

use lakelet_core::storage::RequestKind;

use super::{edit_metadata, lake_with, last, metadata};
use crate::lake::{Lake, requested};

/// The name of the file in each read that a query makes.
async fn reads(lake: &Lake, query: &str) -> Vec<String> {
    let log = lake.engine.storage().record_requests();
    lake.rows(query).await;
    let name = |path: String| path.rsplit('/').next().unwrap().to_owned();
    requested(&log, RequestKind::Get)
        .into_iter()
        .map(name)
        .collect()
}

/// How many manifests, and which data files, a cold query on the fixture `pruning` reads.
async fn cold_reads(settings: &str, filter: &str) -> (usize, Vec<u32>) {
    let lake = lake_with("pruning").await;
    let files = reads(
        &lake,
        &format!("{settings}; SELECT * FROM t WHERE {filter}"),
    )
    .await;
    let is_manifest = |name: &&String| name.ends_with(".avro") && !name.starts_with("snap-");
    let number = |name: &String| {
        name.strip_prefix("data-")?
            .strip_suffix(".parquet")?
            .parse()
            .ok()
    };
    let mut data = Vec::from_iter(files.iter().filter_map(number));
    data.sort_unstable();
    data.dedup();
    (files.iter().filter(is_manifest).count(), data)
}

#[tokio::test]
async fn manifests_and_files_are_skipped() {
    // Of five manifests, one of data and one of deletes are by day, one is by bucket and prefix, and
    // one of each is by month and price.
    for (filter, manifests, data) in [
        ("ts >= TIMESTAMP '2026-05-01 00:00:00'", 3, vec![11]),
        ("d >= DATE '2026-05-01'", 3, vec![]),
        ("s = 'banana'", 4, vec![2]),
        ("region LIKE 'so%'", 3, vec![7, 8]),
        ("region = 'south'", 3, vec![7, 8]),
        ("region IS NULL", 2, vec![4, 11]),
        // File 5 holds 1 and 100, so only its bucket rules it out.
        ("n = 3", 5, vec![1, 2, 6]),
        // No partition field is made from it.
        ("id = 9", 5, vec![7]),
    ] {
        let on = "SET lakelet.scan.pruning = true";
        assert_eq!(cold_reads(on, filter).await, (manifests, data), "{filter}");
    }
}

#[tokio::test]
async fn nothing_is_skipped_with_pruning_off() {
    let read = cold_reads("SET lakelet.scan.pruning = false", "region = 'south'").await;
    assert_eq!(read, (5, Vec::from_iter(1..=11)));
}

#[tokio::test]
async fn a_count_opens_only_manifests_where_nothing_is_deleted() {
    let lake = lake_with("pruning").await;
    let files = reads(&lake, "SELECT count(*) FROM t WHERE region = 'north'").await;
    assert!(
        files.iter().all(|name| name.ends_with(".avro")),
        "{files:?}"
    );
}

#[tokio::test]
async fn a_second_query_reads_only_data() {
    for fixture in [
        "pruning",
        "equality_deletes",
        "deletion_vectors",
        "trino_orc",
        "trino_avro",
    ] {
        let lake = lake_with(fixture).await;
        let mut data = lake.rows("SELECT file_path FROM `t$data_files`").await;
        let first = reads(&lake, "SELECT id FROM t").await;

        let log = lake.engine.storage().record_requests();
        lake.rows("SELECT id FROM t").await;
        let mut second = log.take();
        // Its name could be used again, so it is checked.
        second.retain(|it| !(it.kind == RequestKind::Head && it.path.ends_with("metadata.json")));
        assert!(second.len() < first.len());
        // One read of each file is its rows, so none is left for a footer.
        for request in second {
            let position = data
                .iter()
                .position(|path| path.ends_with(request.path.rsplit('/').next().unwrap()));
            data.remove(position.unwrap_or_else(|| panic!("{fixture}: {request:?}")));
        }
    }
}

#[tokio::test]
async fn a_commit_is_seen_at_once_and_only_its_new_files_are_read() {
    let lake = lake_with("pruning").await;
    let latest = metadata(&lake);
    edit_metadata(&lake, |json| {
        json["current-snapshot-id"] = last(&mut json["snapshots"])["parent-snapshot-id"].clone();
    });
    assert_eq!(lake.rows("SELECT count(*) FROM t").await, ["17"]);

    lake.write(super::METADATA, format!("{latest:#}"));
    let files = reads(&lake, "SELECT count(*) FROM t").await;
    let count = |ending| files.iter().filter(|name| name.ends_with(ending)).count();
    // A manifest list, and two manifests of deletes.
    assert_eq!((count(".json"), count(".avro")), (1, 3));
    assert_eq!(lake.rows("SELECT count(*) FROM t").await, ["15"]);
}
