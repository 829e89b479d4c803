//! DROP deletes a managed table's own files, and nothing else that is in its folder.

use lakelet_core::metastore::TableRecord;

use super::FORMATS;
use crate::lake::Lake;
use crate::slt::MODES;

/// The record of `t`, and its folder below the scratch folder.
async fn record_and_folder(lake: &Lake) -> (TableRecord, String) {
    let record = lake.metastore().get_table("default", "t").await;
    let record = record.unwrap().unwrap();
    let location = lake.without_folders(record.storage.location.as_deref().unwrap());
    let folder = location.split_once("${SCRATCH}/").unwrap().1.to_owned();
    (record, folder)
}

#[tokio::test]
async fn a_table_inside_the_folder_stays() {
    for outer in FORMATS {
        for inner in FORMATS {
            let lake = Lake::new();
            lake.rows(&format!(
                "CREATE TABLE t PARTITIONED BY (p) WITH (format = '{outer}') AS SELECT 1 AS id, 1 AS p;
                 INSERT OVERWRITE t VALUES (2, 1)"
            ))
            .await;
            let (_, folder) = record_and_folder(&lake).await;
            lake.rows(&format!(
                "CREATE TABLE u WITH (format = '{inner}', location = '${{SCRATCH}}/{folder}/eu')
                 AS SELECT 3 AS id"
            ))
            .await;
            let theirs = lake.files(&format!("{folder}/eu"));

            lake.rows("DROP TABLE t").await;
            let notices = lake.session.take_notices().concat();
            assert!(
                notices.contains("not those of local.default.t"),
                "{notices}"
            );
            assert_eq!(lake.files(&folder), theirs, "{inner} in {outer}");
        }
    }
}

#[tokio::test]
async fn a_table_inside_a_dropped_partition_stays() {
    let lake = Lake::new();
    lake.rows("CREATE TABLE t PARTITIONED BY (p) AS SELECT 1 AS id, 1 AS p")
        .await;
    let (_, folder) = record_and_folder(&lake).await;
    lake.rows(&format!(
        "CREATE TABLE u WITH (location = '${{SCRATCH}}/{folder}/p=1/u') AS SELECT 3 AS id;
         ALTER TABLE t DROP PARTITION (p = 1)"
    ))
    .await;
    assert_eq!(lake.rows("SELECT id FROM u").await, ["3"]);
    assert_eq!(lake.files(&folder).len(), 1);
}

/// Lakelet would not create a table in a folder that holds files, so the old ones stand aside.
#[tokio::test]
async fn a_renamed_table_spares_the_one_that_took_its_name_and_folder() {
    for (old, new) in [
        ("iceberg", "iceberg"),
        ("iceberg", "parquet"),
        ("iceberg", "delta"),
        ("parquet", "parquet"),
        ("parquet", "delta"),
    ] {
        let lake = Lake::new();
        lake.rows(&format!(
            "CREATE TABLE t WITH (format = '{old}') AS SELECT 1 AS id; INSERT OVERWRITE t VALUES (2)"
        ))
        .await;
        let (mut record, folder) = record_and_folder(&lake).await;
        lake.metastore().drop_table("default", "t").await.unwrap();
        record.name = "t_old".into();
        lake.store(&record).await;
        std::fs::rename(lake.path(&folder), lake.path("aside")).unwrap();
        lake.rows(&format!(
            "CREATE TABLE t WITH (format = '{new}', location = '${{SCRATCH}}/{folder}') AS SELECT 3 AS id"
        ))
        .await;
        let theirs = lake.files(&folder);
        for file in lake.files("aside") {
            let below = file.split_once("/aside/").unwrap().1;
            lake.write(&format!("{folder}/{below}"), std::fs::read(&file).unwrap());
        }
        let both = lake.files(&folder);

        lake.rows("DROP TABLE t_old").await;
        // Nothing tells a Hive table's files from the others.
        let expected = if old == "iceberg" { theirs } else { both };
        assert_eq!(lake.files(&folder), expected, "{new} after {old}");
    }
}

#[tokio::test]
async fn what_failed_and_forgotten_iceberg_commits_left_goes_too() {
    let lake = Lake::new();
    lake.rows(
        "CREATE TABLE t (id INT) WITH (format = 'iceberg', 'write.metadata.previous-versions-max' = '1');
         INSERT INTO t VALUES (1); INSERT INTO t VALUES (2); INSERT INTO t VALUES (3)",
    )
    .await;
    let (_, folder) = record_and_folder(&lake).await;
    lake.write(&format!("{folder}/data/data_killed.parquet"), "rows");
    lake.write(&format!("{folder}/metadata/killed-m0.avro"), "entries");
    lake.rows("DROP TABLE t").await;
    assert!(!lake.path(&folder).exists());
}

#[cfg(unix)]
#[tokio::test]
async fn no_file_is_deleted_through_a_link() {
    let lake = Lake::new();
    lake.rows("CREATE TABLE t AS SELECT 1 AS id").await;
    let (_, folder) = record_and_folder(&lake).await;
    lake.write("elsewhere/file", "rows");
    lake.write(&format!("{folder}/other/file"), "rows");
    let link = lake.path(&format!("{folder}/p=1"));
    std::os::unix::fs::symlink(lake.path("elsewhere"), link).unwrap();
    lake.rows("DROP TABLE t").await;
    assert_eq!(lake.files("elsewhere").len(), 1);
}

#[tokio::test]
async fn the_files_of_changes_go_with_their_table() {
    for (mode, options) in MODES {
        let lake = Lake::new();
        lake.rows(&format!(
            "CREATE TABLE t PARTITIONED BY (p) WITH ({options}) AS SELECT value AS id, 1 AS p FROM range(3);
             UPDATE t SET p = 2 WHERE id = 1; DELETE FROM t WHERE id = 0;
             ALTER TABLE t ADD COLUMN n INT; ALTER TABLE t RENAME TO u; DROP TABLE u"
        ))
        .await;
        assert_eq!(lake.files("home/warehouse"), [""; 0], "{mode}");
    }
}
