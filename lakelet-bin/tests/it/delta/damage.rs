//! A missing or damaged file is an error that names the table and the file.

use std::path::Path;

use super::*;

#[derive(Clone, Copy, Debug)]
enum Damage {
    Removed,
    Emptied,
    CutShort,
    Overwritten,
}

const EVERY_DAMAGE: [Damage; 4] = [
    Damage::Removed,
    Damage::Emptied,
    Damage::CutShort,
    Damage::Overwritten,
];

impl Damage {
    fn apply(self, file: &Path) {
        let bytes = std::fs::read(file).unwrap();
        match self {
            Self::Removed => std::fs::remove_file(file),
            Self::Emptied => std::fs::write(file, ""),
            Self::CutShort => std::fs::write(file, &bytes[..bytes.len() - 9]),
            Self::Overwritten => std::fs::write(file, vec![b'x'; bytes.len()]),
        }
        .unwrap();
    }
}

/// Damages the file that `prepare` picks, in every way.
async fn check(fixture: &str, prepare: impl Fn(&Lake) -> PathBuf) {
    for damage in EVERY_DAMAGE {
        let lake = lake_with(fixture).await;
        let file = prepare(&lake);
        damage.apply(&file);
        let message = lake.error(IDS).await;
        let name = file.file_name().unwrap().to_str().unwrap();
        assert!(
            message.contains("local.default.t") && message.contains(name),
            "{name} {damage:?}: {message}"
        );
    }
}

#[tokio::test]
async fn the_first_commit() {
    check("deletion_vectors", |lake| commit(lake, 0)).await;
}

#[tokio::test]
async fn a_commit_in_the_middle() {
    check("deletion_vectors", |lake| commit(lake, 2)).await;
}

#[tokio::test]
async fn the_commit_after_a_checkpoint() {
    check("history", |lake| commit(lake, 3)).await;
}

/// Its loss shows only because a checksum file or a compacted file speaks of it.
#[tokio::test]
async fn the_last_commit() {
    check("v2_checkpoint", |lake| commit(lake, 3)).await;
    check("history", |lake| commit(lake, 4)).await;
}

#[tokio::test]
async fn a_checkpoint() {
    for (fixture, name) in [
        ("history", "checkpoint.parquet"),
        ("v2_checkpoint", "2.checkpoint."),
    ] {
        check(fixture, |lake| {
            remove_commits_before(lake, 2);
            file(lake, name)
        })
        .await;
    }
}

#[tokio::test]
async fn a_part_of_a_checkpoint() {
    check("history", |lake| {
        remove_commits_before(lake, 2);
        split_checkpoint(lake);
        file(lake, "0000000002.0000000002")
    })
    .await;
}

#[tokio::test]
async fn a_sidecar() {
    check("v2_checkpoint", |lake| file(lake, "_sidecars")).await;
}

#[tokio::test]
async fn a_deletion_vector() {
    check("deletion_vectors", |lake| {
        let add = &action(lake, 3, "add")["add"];
        vector_file(lake, &add["deletionVector"])
    })
    .await;
}

#[tokio::test]
async fn a_data_file() {
    check("deletion_vectors", |lake| file(lake, "p=a/")).await;
}

#[tokio::test]
async fn an_unfinished_checkpoint_is_passed_over_while_the_commits_remain() {
    for damage in [Damage::Removed, Damage::Emptied] {
        let lake = lake_with("history").await;
        split_checkpoint(&lake);
        damage.apply(&file(&lake, "0000000001.0000000002"));
        assert_eq!(lake.rows(IDS).await, ["1", "3", "5"]);
    }
}

#[tokio::test]
async fn the_hint_at_the_last_checkpoint_is_not_needed() {
    for damage in EVERY_DAMAGE {
        let lake = lake_with("history").await;
        remove_commits_before(&lake, 2);
        damage.apply(&file(&lake, "_last_checkpoint"));
        assert_eq!(lake.rows(IDS).await, ["1", "3", "5"]);
    }
}

#[tokio::test]
async fn history_fails_on_an_old_commit_that_queries_do_not_need() {
    let lake = lake_with("history").await;
    Damage::CutShort.apply(&commit(&lake, 1));
    assert_eq!(lake.rows(IDS).await, ["1", "3", "5"]);
    let message = lake.error("SELECT * FROM `t$history`").await;
    assert!(message.contains("01.json is damaged"), "{message}");
}

#[tokio::test]
async fn an_entry_that_makes_no_sense() {
    type Change = fn(&mut Value);
    let cases: [(Change, &str); 4] = [
        (|add| add["size"] = (-1).into(), "`size` is -1"),
        (|add| add["path"] = Value::Null, "03.json is damaged"),
        (
            |add| add["deletionVector"]["cardinality"] = 1.into(),
            "it deletes 2 rows, and the log says 1",
        ),
        (
            |add| add["deletionVector"]["storageType"] = "x".into(),
            "storage type 'x'",
        ),
    ];
    for (change, expected) in cases {
        let lake = lake_with("deletion_vectors").await;
        edit(&lake, 3, "add", change);
        let message = lake.error(IDS).await;
        assert!(message.contains(expected), "{message}");
    }
}

#[tokio::test]
async fn a_file_that_is_added_again_without_being_removed() {
    let lake = lake_with("deletion_vectors").await;
    write_commit(&lake, 3, &[action(&lake, 3, "add")]);
    let message = lake.error(IDS).await;
    assert!(message.contains(".parquet twice"), "{message}");
}

#[tokio::test]
async fn a_partition_value_of_the_wrong_type() {
    let lake = lake_with("partition_types").await;
    edit(&lake, 0, "add", |add| {
        add["partitionValues"]["i8"] = "128".into()
    });
    let message = lake.error(IDS).await;
    assert!(
        message.contains("'128' is no byte for partition column `i8`"),
        "{message}"
    );
}

#[tokio::test]
async fn damaged_statistics_only_cost_time() {
    let lake = lake_with("deletion_vectors").await;
    edit(&lake, 3, "add", |add| add["stats"] = "{\"numRec".into());
    assert_eq!(lake.rows("SELECT id FROM t WHERE id = 5").await, ["5"]);
}
