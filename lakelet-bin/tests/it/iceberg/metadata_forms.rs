//! Metadata that no writer in the test suite makes, shown by editing a real writer's.

use serde_json::{Value, json};

use super::{METADATA, REGISTER, copy_of, edit_metadata, lake_with, last, metadata};
use crate::lake::Lake;

#[tokio::test]
async fn an_unknown_format_version_is_refused_by_name() {
    let lake = lake_with("history").await;
    edit_metadata(&lake, |json| {
        *json = json!({"format-version": 4, "schemas": 1})
    });
    let error = lake.error("SELECT * FROM t").await;
    assert!(
        error.contains("format version 4 is not supported"),
        "{error}"
    );
}

#[tokio::test]
async fn encryption_is_refused_by_name() {
    let of_table = |json: &mut Value| json["properties"]["encryption.key-id"] = "k".into();
    let of_snapshot = |json: &mut Value| last(&mut json["snapshots"])["key-id"] = "k".into();
    for edit in [of_table, of_snapshot] {
        let lake = lake_with("history").await;
        edit_metadata(&lake, edit);
        let error = lake.error("SELECT * FROM t").await;
        assert!(
            error.contains("encryption, which is not supported"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_type_that_cannot_be_read_fails_only_its_own_column() {
    let lake = copy_of("history");
    let list = json!({"type": "list", "element-id": 20, "element": "geography(srid:4269, karney)", "element-required": false});
    edit_metadata(&lake, |json| {
        let fields = last(&mut json["schemas"])["fields"].as_array_mut().unwrap();
        for (id, name, of_type) in [
            (10, "v", json!("variant")),
            (11, "g", list),
            (12, "u", json!("unknown")),
        ] {
            fields.push(json!({"id": id, "name": name, "required": false, "type": of_type}));
        }
    });
    lake.rows(REGISTER).await;
    assert_eq!(
        lake.rows("SELECT id, u FROM t ORDER BY id").await,
        ["2 NULL", "3 NULL"]
    );
    for (query, cause) in [
        ("SELECT * FROM t", "`variant`"),
        (
            "SELECT id FROM t WHERE g IS NULL",
            "`geography(srid:4269, karney)`",
        ),
    ] {
        let error = lake.error(query).await;
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn an_unknown_transform_skips_nothing() {
    let lake = lake_with("pruning").await;
    edit_metadata(&lake, |json| {
        json["partition-specs"][2]["fields"][1]["transform"] = "zorder[4]".into();
    });
    assert_eq!(
        lake.rows("SELECT id FROM t WHERE n = 100 ORDER BY id")
            .await,
        ["7", "10"]
    );
}

#[tokio::test]
async fn the_oldest_form_has_one_schema_one_spec_and_no_manifest_list() {
    let lake = lake_with("history").await;
    let manifests = lake
        .rows("SELECT path FROM `t$manifests` ORDER BY added_files_count")
        .await;
    let real = metadata(&lake);
    let oldest_form = |json: &mut Value, manifests: &[String]| {
        *json = json!({
            "format-version": 1, "location": real["location"], "partition-spec": [],
            "schema": {"type": "struct", "fields": real["schemas"][1]["fields"]},
            "current-snapshot-id": 1,
            "snapshots": [{
                "snapshot-id": 1, "timestamp-ms": 0, "manifests": manifests,
                "summary": {"total-data-files": "2"},
            }],
        });
    };
    edit_metadata(&lake, |json| oldest_form(json, &manifests));
    assert_eq!(
        lake.rows("SELECT * FROM t ORDER BY id").await,
        ["2 b NULL", "3 c 30"]
    );

    // With no list to count a manifest's files, the snapshot's total is what shows a cut.
    let lake = lake_with("history").await;
    edit_metadata(&lake, |json| oldest_form(json, &manifests));
    let cut = super::file_named(&lake, manifests.last().unwrap());
    let whole = std::fs::read(&cut).unwrap();
    let header = (16..).find(|end| whole[..*end].ends_with(&whole[whole.len() - 16..]));
    std::fs::write(&cut, &whole[..header.unwrap()]).unwrap();
    let error = lake.error("SELECT * FROM t").await;
    assert!(
        error.contains(manifests.last().unwrap()) && error.contains("cut short"),
        "{error}"
    );
}

#[tokio::test]
async fn without_a_name_mapping_a_name_stands_for_the_first_column_that_had_it() {
    let lake = lake_with("evolved").await;
    let oldest = "SELECT file_path FROM `t$data_files` ORDER BY sequence_number";
    let file = super::file_named(&lake, &lake.rows(oldest).await[0]);
    // `y` has been renamed since, and `again` dropped and added anew.
    lake.rows(&format!(
        "COPY (SELECT CAST(value AS INT) AS id, named_struct('again', 4, 'c', 3) AS st,
            [named_struct('y', 6)] AS items FROM range(1, 3)) TO '{}'",
        file.display()
    ))
    .await;
    let rows = lake.rows("SELECT st, items FROM t WHERE id = 1").await;
    assert_eq!(rows, ["{a: NULL, b: NULL, c: 3, again: NULL} [{z: 6}]"]);
}

#[tokio::test]
async fn totals_that_are_too_high_are_no_sign_of_damage() {
    let lake = lake_with("history").await;
    edit_metadata(&lake, |json| {
        for snapshot in json["snapshots"].as_array_mut().unwrap() {
            for key in ["total-data-files", "total-delete-files", "total-records"] {
                snapshot["summary"][key] = "99".into();
            }
        }
    });
    assert_eq!(lake.rows("SELECT id FROM t ORDER BY id").await, ["2", "3"]);
}

#[tokio::test]
async fn a_table_that_is_partitioned_by_a_nested_field_is_written() {
    let lake = Lake::new();
    lake.rows("CREATE TABLE t (id INT, s STRUCT<c: STRING>) WITH (format = 'iceberg', location = '${SCRATCH}/t')")
        .await;
    let first = std::fs::read_to_string(&lake.files("t/metadata")[0]).unwrap();
    let mut json: Value = first.parse().unwrap();
    json["partition-specs"][0]["fields"] =
        json!([{"name": "c", "transform": "identity", "source-id": 3, "field-id": 1000}]);
    lake.write(METADATA, json.to_string());
    let register = REGISTER.replace("allow_moved_paths", "writable");
    lake.rows(&format!(
        "DROP TABLE t; {register};
         INSERT INTO t VALUES (1, {{'c': 'a'}}), (2, {{'c': 'b'}}), (3, NULL);
         INSERT OVERWRITE t VALUES (4, {{'c': 'a'}})"
    ))
    .await;
    assert_eq!(
        lake.rows("SELECT id FROM t ORDER BY id").await,
        ["2", "3", "4"]
    );
    let partitions = ["c=__HIVE_DEFAULT_PARTITION__", "c=a", "c=b"];
    assert_eq!(lake.rows("SHOW PARTITIONS t").await, partitions);
}
