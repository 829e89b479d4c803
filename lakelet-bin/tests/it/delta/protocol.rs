//! Parts of the protocol that no writer in the test suite uses, shown by editing their tables.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;

use super::*;

/// Commits, as `version`, the first schema with its list of fields changed.
pub(super) fn alter(lake: &Lake, version: u64, change: impl FnOnce(&mut Value)) {
    let mut metadata = action(lake, 0, "metaData");
    let schema = &mut metadata["metaData"]["schemaString"];
    edit_text(schema, |schema| change(&mut schema["fields"]));
    write_commit(lake, version, &[metadata]);
}

#[tokio::test]
async fn a_checkpoint_stands_in_for_the_commits_before_it() {
    let lake = lake_with("history").await;
    remove_commits_before(&lake, 2);
    assert_eq!(lake.rows(IDS).await, ["1", "3", "5"]);
    split_checkpoint(&lake);
    assert_eq!(lake.rows(IDS).await, ["1", "3", "5"]);

    let message = lake.error("SELECT * FROM t VERSION AS OF 1").await;
    assert!(
        message.contains("version 1 is no longer in its log"),
        "{message}"
    );
    assert!(
        message.contains("the next version that it has is 2"),
        "{message}"
    );

    let lake = lake_with("v2_checkpoint").await;
    remove_commits_before(&lake, 3);
    assert_eq!(lake.rows(IDS).await, ["1", "2", "3"]);
}

#[tokio::test]
async fn a_folder_name_may_hold_what_urls_escape() {
    for (fixture, count) in [("v2_checkpoint", "3"), ("deletion_vectors", "4")] {
        let (lake, folder) = (Lake::new(), "50% a%20b #1?é");
        lake.copy_fixture(&format!("delta/{fixture}"), folder);
        lake.rows(&REGISTER.replace("/t'", &format!("/{folder}'")))
            .await;
        assert_eq!(lake.rows("SELECT count(DISTINCT id) FROM t").await, [count]);
    }
}

#[tokio::test]
async fn a_shallow_clone_has_absolute_paths() {
    let lake = lake_with("deletion_vectors").await;
    let table = lake.path("t").display().to_string();
    let source = format!("file://{}", lake.path("the%20source").display());
    for version in 1..=3 {
        for kind in ["add", "remove"] {
            edit(&lake, version, kind, |file| {
                file["path"] = format!("{source}/{}", file["path"].as_str().unwrap()).into();
                if let Some(vector) = file.get_mut("deletionVector").filter(|v| v.is_object()) {
                    let path = vector_file(&lake, vector).display().to_string();
                    vector["pathOrInlineDv"] = path.replace(&table, &source).into();
                    vector["storageType"] = "p".into();
                }
            });
        }
    }
    std::fs::rename(lake.path("t"), lake.path("the source")).unwrap();
    std::fs::create_dir(lake.path("t")).unwrap();
    std::fs::rename(
        lake.path("the source/_delta_log"),
        lake.path("t/_delta_log"),
    )
    .unwrap();
    assert_eq!(lake.rows(IDS).await, ["2", "3", "5", "7"]);
}

#[tokio::test]
async fn a_deletion_vector_may_be_inline() {
    let lake = lake_with("deletion_vectors").await;
    edit(&lake, 3, "add", |add| {
        let vector = &mut add["deletionVector"];
        // Less the file's version, and the vector's length and checksum.
        let file = std::fs::read(vector_file(&lake, vector)).unwrap();
        let mut bitmap = file[5..file.len() - 4].to_vec();
        bitmap.resize(bitmap.len().next_multiple_of(4), 0);
        vector["pathOrInlineDv"] = z85::encode(bitmap).into();
        vector["storageType"] = "i".into();
        vector["offset"] = Value::Null;
    });
    assert_eq!(lake.rows(IDS).await, ["2", "3", "5", "7"]);
}

#[tokio::test]
async fn a_renamed_field_keeps_its_values_and_one_added_again_has_none() {
    let lake = lake_with("mapped_by_name").await;
    alter(&lake, 1, |fields| {
        fields[0]["name"] = "number".into();
        fields[3]["type"]["elementType"]["fields"][0]["name"] = "y".into();
        fields[4]["type"]["valueType"]["fields"][0]["metadata"] =
            json!({"delta.columnMapping.id": 99, "delta.columnMapping.physicalName": "col-99"});
    });
    let rows = lake.rows("SELECT arr, m FROM t WHERE number = 1").await;
    assert_eq!(rows, ["[{y: 11}] {k: {x: NULL}}"]);
}

#[tokio::test]
async fn in_id_mode_the_names_in_a_file_do_not_count() {
    let lake = lake_with("mapped_by_id").await;
    alter(&lake, 2, |fields| {
        let name = "delta.columnMapping.physicalName";
        fields[0]["metadata"][name] = "other".into();
        fields[1]["type"]["fields"][1]["metadata"][name] = "another".into();
    });
    assert_eq!(
        lake.rows("SELECT st FROM t WHERE id = 1").await,
        ["{x: 10, y: ten}"]
    );
}

#[tokio::test]
async fn an_unknown_type_or_change_of_type_fails_only_its_column() {
    let lake = lake_with("types").await;
    alter(&lake, 4, |fields| {
        fields[1]["type"] = json!({"type": "udt", "class": "example.Flag", "sqlType": "boolean"});
        fields[2]["type"] = "interval year to month".into();
        fields[3]["type"] = "void".into();
        fields[3]["name"] = "nothing".into();
        fields[4]["type"] = "double".into();
        fields[4]["metadata"] =
            json!({"delta.typeChanges": [{"fromType": "long", "toType": "double"}]});
    });
    assert_eq!(
        lake.rows("SELECT id, nothing FROM t WHERE id = 1").await,
        ["1 NULL"]
    );
    for (column, cause) in [("b", "udt"), ("i8", "interval"), ("i64", "changed from")] {
        let message = lake.error(&format!("SELECT {column} FROM t")).await;
        assert!(message.contains(cause), "{message}");
    }
}

#[tokio::test]
async fn only_unknown_reader_features_are_refused() {
    let lake = lake_with("history").await;
    let upgrade = |version, readers: &[&str], writers: &[&str]| {
        let protocol = json!({"protocol": {
            "minReaderVersion": 3, "minWriterVersion": 7,
            "readerFeatures": readers, "writerFeatures": writers,
        }});
        write_commit(&lake, version, &[protocol]);
    };
    upgrade(5, &[], &["futureWriting"]);
    assert_eq!(lake.rows(IDS).await, ["1", "3", "5"]);

    let features = ["catalogManaged", "deletionVectors", "futureReading"];
    upgrade(6, &features, &features);
    let message = lake.error(IDS).await;
    assert!(
        message.contains(": `catalogManaged`, `futureReading`"),
        "{message}"
    );
    assert_eq!(
        lake.rows("SELECT count(*) FROM t VERSION AS OF 5").await,
        ["3"]
    );

    let protocol = json!({"protocol": {"minReaderVersion": 4, "minWriterVersion": 8}});
    write_commit(&lake, 7, &[protocol]);
    assert!(lake.error(IDS).await.contains("reader version 4"));
}

#[tokio::test]
async fn a_maximum_that_was_cut_short_skips_nothing() {
    for cut in ["h", "h\u{7F}"] {
        let lake = lake_with("types").await;
        edit(&lake, 0, "add", |add| {
            edit_text(&mut add["stats"], |stats| {
                stats["maxValues"]["s"] = cut.into()
            });
        });
        assert_eq!(lake.rows("SELECT id FROM t WHERE s = 'héllo'").await, ["1"]);
    }
}

fn set_file_times(lake: &Lake, seconds: &[u64]) {
    for (version, seconds) in (0..).zip(seconds) {
        let file = std::fs::File::options()
            .write(true)
            .open(commit(lake, version));
        let time = UNIX_EPOCH + Duration::from_secs(*seconds);
        file.unwrap().set_modified(time).unwrap();
    }
}

fn ids_at(seconds: &str) -> String {
    format!("SELECT id FROM t FOR TIMESTAMP AS OF '1970-01-01 00:00:{seconds}' ORDER BY id")
}

#[tokio::test]
async fn time_travel_goes_by_the_times_of_commit_files() {
    let lake = lake_with("history").await;
    // The clock went back before version 3.
    set_file_times(&lake, &[10, 20, 30, 25, 50]);
    assert!(
        lake.error(&ids_at("09.999"))
            .await
            .contains("no version as of")
    );
    assert_eq!(lake.rows(&ids_at("10")).await, ["1", "2", "3"]);
    assert_eq!(lake.rows(&ids_at("29")).await, ["1", "2", "3", "4"]);
    assert_eq!(lake.rows(&ids_at("30")).await, ["1", "3", "4"]);
    assert_eq!(lake.rows(&ids_at("30.001")).await, ["1", "3", "4", "5"]);
    assert_eq!(lake.rows(&ids_at("59")).await, ["1", "3", "5"]);

    // Version 1 may have been committed before this time or after it.
    std::fs::remove_file(commit(&lake, 1)).unwrap();
    assert!(
        lake.error(&ids_at("15"))
            .await
            .contains("01.json is missing")
    );
}

#[tokio::test]
async fn in_commit_timestamps_count_from_the_version_that_turned_them_on() {
    let lake = lake_with("v2_checkpoint").await;
    let mut last = actions(&lake, 3);
    let mut metadata = action(&lake, 0, "metaData");
    metadata["metaData"]["configuration"]["delta.inCommitTimestampEnablementVersion"] = "2".into();
    last.push(metadata);
    write_commit(&lake, 3, &last);
    for (version, millis) in [(2, 30_000), (3, 40_000)] {
        edit(&lake, version, "commitInfo", |info| {
            info["inCommitTimestamp"] = millis.into()
        });
    }
    set_file_times(&lake, &[10, 20, 21, 22]);

    assert_eq!(lake.rows(&ids_at("29")).await, ["1"]);
    assert_eq!(lake.rows(&ids_at("30")).await, ["1", "2"]);
    assert_eq!(lake.rows(&ids_at("40")).await, ["1", "2", "3"]);
    let times =
        "SELECT CAST(to_unixtime(committed_at) AS BIGINT) FROM `t$history` ORDER BY version";
    assert_eq!(lake.rows(times).await, ["10", "20", "30", "40"]);
}
