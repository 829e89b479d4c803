//! A file that is missing or damaged is an error that names it, and never gives fewer rows.

use std::collections::BTreeSet;
use std::path::Path;

use lakelet_core::storage::RequestKind;

use super::{REGISTER, copy_of, edit_metadata, file_named, lake_with, last};
use crate::lake::{Lake, requested};

const QUERY: &str = "SELECT * FROM t";

#[tokio::test]
async fn parquet_with_position_and_equality_deletes() {
    damage_each_file("partitioned_deletes", "keys-1.parquet").await;
}

#[tokio::test]
async fn deletion_vectors() {
    damage_each_file("deletion_vectors", ".puffin").await;
}

#[tokio::test]
async fn orc() {
    damage_each_file("trino_orc", ".orc").await;
}

#[tokio::test]
async fn avro() {
    damage_each_file("trino_avro", ".avro").await;
}

#[tokio::test]
async fn version_1_with_gzip_metadata() {
    damage_each_file("migrated", ".metadata.json").await;
}

/// pyiceberg writes a block for each entry of a manifest.
#[tokio::test]
async fn manifests_of_several_blocks() {
    damage_each_file("types", "-m0.avro").await;
}

/// Damages each file that a query reads, in each way. `among_them` ends the name of one of those.
async fn damage_each_file(fixture: &str, among_them: &str) {
    let lake = copy_of(fixture);
    let log = lake.engine.storage().record_requests();
    lake.rows(&format!("{REGISTER}; {QUERY}")).await;
    let files = BTreeSet::from_iter(requested(&log, RequestKind::Get));
    assert!(files.iter().any(|file| file.ends_with(among_them)));

    for file in files {
        let path = Path::new("/").join(file);
        let (name, whole) = (
            path.file_name().unwrap().to_str().unwrap(),
            std::fs::read(&path).unwrap(),
        );
        for damaged in damaged_forms(name, &whole) {
            match &damaged {
                Some(bytes) => std::fs::write(&path, bytes).unwrap(),
                None => std::fs::remove_file(&path).unwrap(),
            }
            let length = damaged.map(|bytes| bytes.len());
            let Err(error) = without_cache(&lake).run(QUERY).await else {
                panic!("{name} was read with {length:?} of {} bytes", whole.len());
            };
            let error = error.to_string();
            assert!(
                error.contains("table local.default.t") && error.contains(name),
                "{name}: {error}"
            );
        }
        std::fs::write(&path, whole).unwrap();
    }
}

/// `None` is a missing file.
fn damaged_forms(name: &str, whole: &[u8]) -> Vec<Option<Vec<u8>>> {
    let cut = |length: usize| Some(whole[..length].to_vec());
    let mut forms = vec![None, cut(0), Some(vec![b'x'; whole.len()])];
    if name.ends_with(".puffin") {
        // The first vector follows four bytes of magic. Only its checksum shows a change of position.
        let mut changed = whole.to_vec();
        let length = u32::from_be_bytes(whole[4..8].try_into().unwrap()) as usize;
        changed[6 + length] ^= 1;
        forms.extend([Some(changed), cut(20)]);
    } else {
        forms.extend([cut(whole.len() / 2), cut(whole.len() - 5)]);
    }
    if name.ends_with(".avro") {
        // The header and each block end in the same marker, and a cut after any leaves valid Avro.
        let marker = &whole[whole.len() - 16..];
        let ends = (16..whole.len()).filter(|end| whole[..*end].ends_with(marker));
        forms.extend(ends.map(cut));
    }
    forms
}

/// Another engine, on the same embedded catalog.
fn without_cache(lake: &Lake) -> Lake {
    let other = Lake::new();
    for file in crate::lake::files_under(&lake.path("home")) {
        let below = file.strip_prefix(lake.path("")).unwrap();
        other.write(below.to_str().unwrap(), std::fs::read(&file).unwrap());
    }
    other
}

#[tokio::test]
async fn an_equality_delete_file_without_its_key_deletes_no_nulls() {
    let lake = lake_with("equality_deletes").await;
    let (by_s, by_k) = (
        file_named(&lake, "keys-1.parquet"),
        file_named(&lake, "keys-2.parquet"),
    );
    std::fs::copy(by_k, by_s).unwrap();
    let error = lake.error(QUERY).await;
    assert!(
        error.contains("keys-1.parquet") && error.contains("lacks its key field 2"),
        "{error}"
    );
}

#[tokio::test]
async fn a_current_snapshot_that_is_not_listed_is_no_empty_table() {
    let lake = lake_with("history").await;
    edit_metadata(&lake, |json| {
        last(&mut json["snapshots"])["snapshot-id"] = 1.into()
    });
    let error = lake.error(QUERY).await;
    assert!(
        error.contains("latest.metadata.json") && error.contains("does not exist"),
        "{error}"
    );
}

#[tokio::test]
async fn a_parquet_file_that_is_longer_or_shorter_than_listed_is_read() {
    for (padding, is_longer) in [(2000, true), (0, false)] {
        let lake = lake_with("migrated").await;
        let file = lake.path("t/day=2026-01-01/0.parquet");
        let listed = file.metadata().unwrap().len();
        lake.rows(&format!(
            "COPY (SELECT CAST(7 AS INT) AS id, repeat('x', {padding}) AS name) TO '{}'
             OPTIONS (compression uncompressed, skip_arrow_metadata true, statistics_enabled none)",
            file.display()
        ))
        .await;
        assert_eq!(file.metadata().unwrap().len() > listed, is_longer);
        assert_eq!(lake.rows("SELECT sum(id) FROM t").await, ["12"]);
    }
}

#[tokio::test]
async fn a_position_delete_may_spell_its_data_file_another_way() {
    let lake = lake_with("partitioned_deletes").await;
    // The manifests have `file:/tmp`. This takes 4 and 6, where the real file takes 3 and 5.
    lake.rows(
        "COPY (SELECT root || '/lakelet-fixtures/iceberg/partitioned_deletes/data/' || name AS file_path, pos
            FROM (VALUES ('/tmp', 'data-1.parquet', 3), ('file:///tmp', 'data-2.parquet', 1)) AS v (root, name, pos))
         TO '${SCRATCH}/t/data/positions-2.parquet'",
    )
    .await;
    let ids = lake.rows("SELECT id FROM t WHERE p = 'a' ORDER BY id");
    assert_eq!(ids.await, ["3", "5"]);
}
